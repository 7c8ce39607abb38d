"""A card that is not on the bus after a boot."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import KNOWN_GPUS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.node import Progress
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._operations.site_plan import _act_on
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.planning import DRIVER

PRESENT, GONE = "0000:17:00.0", "0000:65:00.0"


def site(archive, roles=DRIVER, **variables):
    """Writes the record as the role does."""
    archive.machine.write("/etc/machine-id", "this")
    node = observe_node(archive.machine, 30)
    builder = PlanBuilder(replace(node, system=replace(node.system, as_root=True)), read_settings(variables), archive)
    task = Mock(vars={"inventory_hostname": "a"}, rerun=lambda *__: str)
    try:
        result = _act_on(task, Mock(), builder, "site", Progress(roles))
    except Refusal as refusal:
        return str(refusal), None
    for change in result["gpu_record"]:
        ((verb, path, text),) = (each["words"] for each in change["operations"])
        assert verb == "write"
        archive.machine.write(path, text)
        return "", json.loads(text)["gpus"]
    return "", None


def had(archive, gpus, machine_id="this"):
    archive.machine.write(KNOWN_GPUS, json.dumps({"version": 1, "machine_id": machine_id, "gpus": gpus}))


def test_the_gpus_are_recorded_once_and_not_by_a_drain(converged):
    assert site(converged, ["node_maintenance"], node_maintenance_state="drained") == ("", None)
    assert [site(converged) for __ in range(2)] == [("", [PRESENT]), ("", None)]


def test_a_host_without_gpus_gets_no_record(debian):
    assert site(debian) == ("", None)


@pytest.mark.parametrize(("host", "left"), [("converged", [PRESENT]), ("debian", [])])
def test_fewer_gpus_are_refused_until_the_remedy_confirms_them(request, host, left):
    archive = request.getfixturevalue(host)
    had(archive, [PRESENT, GONE])
    message, record = site(archive)
    assert (message.startswith("[gpu_lost]"), GONE in message, record) == (True, True, None)
    assert f"host_driver_expected_gpus={len(left)}." in message
    assert site(archive, host_driver_expected_gpus=len(left)) == ("", left)
    assert site(archive) == ("", None)


def test_a_lower_minimum_confirms_nothing(converged):
    had(converged, [PRESENT, GONE])
    assert "[gpu_lost]" in site(converged, host_driver_expected_gpus=0)[0]


@pytest.mark.parametrize(
    ("gpus", "machine_id", "record"),
    [([GONE], "this", None), ([], "this", [PRESENT]), ([PRESENT, GONE], "the image's", [PRESENT])],
    ids=["moved", "added", "cloned"],
)
def test_other_changes_are_no_loss(converged, gpus, machine_id, record):
    had(converged, gpus, machine_id)
    assert site(converged) == ("", record)


@pytest.mark.parametrize("text", ["{", '{"version": 2}', '{"version": 1, "machine_id": "this", "gpus": 2}'])
def test_a_record_that_cannot_be_read_is_named_and_kept(converged, text):
    converged.machine.write(KNOWN_GPUS, text)
    message, record = site(converged)
    assert (message.startswith(f"[record_unreadable] {KNOWN_GPUS}"), record) == (True, None)
