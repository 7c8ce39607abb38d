"""Nodes as release 1.0.0 left them, from its stored files."""

import json
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import cordon, marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths

from tests.support.rollout import DEPLOY, STANDALONE

RELEASED = Path(__file__).parents[1] / "released/fixtures/1.0.0"
RECORD = Path(__file__).parents[1] / "migration/fixtures/record-v1.json"
NAME = "node-a"


def leave_cordoned(world, purpose, annotations=(), **spec):
    """With the lock of its job, which has expired."""
    mark = (RELEASED / "cordon-migration.json").read_text().replace("migration", purpose)
    metadata = {"annotations": {cordon.ANNOTATION: mark, **dict(annotations)}}
    lease = json.loads((RELEASED / "lease.json").read_text())
    lease["metadata"]["resourceVersion"] = "1"
    world.api.objects.append(lease)
    world.api.merge(NAME, {"metadata": metadata, "spec": {"unschedulable": True, **spec}}, cordon.FIELD_MANAGER)
    world.clock.now = 700


def as_on_this_host(path, host, **edits):
    record = json.loads(path.read_text())
    return json.dumps({**record, "cards": 2, "resources": {"nvidia.com/gpu": 2}, "boot_id": host.boot_id, **edits})


@pytest.mark.parametrize("source", [RECORD, RELEASED / "migration.json"], ids=["record", "annotation"])
@pytest.mark.parametrize(
    ("began", "direction", "loaded"),
    [
        ("upgrade", "upgrade", "new"),
        ("upgrade", "rollback", "old"),
        ("migrate", "migrate", "operator"),
        ("migrate", "rollback", "old"),
    ],
)
def test_a_node_that_was_left_before_its_reboot_is_finished(world, source, began, direction, loaded):
    swapped = {"packages": "new"} if began == "upgrade" else {"packages": None, "toolkit": None}
    paused = {key: value for key, value in STANDALONE.items() if key != marks.STANDALONE}
    host = world.add(NAME, paused, services=False, **swapped)
    edits = {"direction": began, **({"target": None} if began == "migrate" else {})}
    # The stored labels name only the driver.
    labels = {f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"}
    edits |= {"labels": labels, "before": {**json.loads(source.read_text())["before"], "labels": labels}}
    host.files[paths.MIGRATION] = as_on_this_host(RELEASED / f"node{paths.MIGRATION}", host, **edits)
    leave_cordoned(world, "migration", {marks.RECORD: as_on_this_host(source, host, **edits)}, taints=[marks.TAINT])
    job = world.run(direction)
    assert (job.errors, job.outcomes[NAME].error, host.loaded, host.reboots) == ([], None, loaded, 1)
    assert (world.is_cordoned(NAME), world.is_tainted(NAME), NAME in world.locks) == (False, False, False)
    assert job.outcomes[NAME].seconds > 699


@pytest.mark.parametrize("operation", ["site", "reboot", "handoff"])
def test_a_node_that_was_left_cordoned_after_its_reboot_is_put_back(world, operation):
    host = world.add(NAME)
    host.files[paths.IN_MAINTENANCE] = (RELEASED / f"node{paths.IN_MAINTENANCE}").read_text()
    leave_cordoned(world, "maintenance")
    job = world.run(operation)
    assert (job.errors, job.outcomes[NAME].error, host.reboots) == ([], None, 0)
    assert (world.is_cordoned(NAME), world.annotations(NAME), paths.IN_MAINTENANCE in host.files) == (False, {}, False)


def test_a_node_that_was_left_cordoned_before_its_reboot_gets_it(world):
    host = world.add(NAME)
    stored = (RELEASED / f"node{paths.IN_MAINTENANCE}").read_text()
    host.files |= {paths.IN_MAINTENANCE: stored.replace("boot-1", host.boot_id), paths.OPTIONS_CHANGED: ""}
    leave_cordoned(world, "maintenance")
    assert world.run("site").texts == {NAME: "drained, rebooted"}
    assert (world.is_cordoned(NAME), paths.IN_MAINTENANCE in host.files) == (False, False)
