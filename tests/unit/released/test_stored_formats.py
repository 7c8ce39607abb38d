"""What release 1.0.0 stored still opens whole.

That release's own code (commit ad57c6e) wrote the records in fixtures/1.0.0, and named its packages and markers. All
values are invented, as are the packages' and the image's contents. The files never change: when a reader moves or a
format's version rises, change the test. `node/` is a host's root. An audit's report is in tests/unit/audit/fixtures.
"""

import json
import shutil
import time
from base64 import b64decode
from dataclasses import asdict
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import cordon, lease
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import debs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm import saved as rpms
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.snapshot import read_snapshot
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap import packages, services, settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff import node_change
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import record_of_host, record_of_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan import absence
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.outcome import Outcome
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.results import results_of

from tests.support.handoff import Fleet
from tests.support.machine import A100

STORED = Path(__file__).parent / "fixtures/1.0.0"
STATE = "node/var/lib/gpufleet"
CONFIG = "/etc/containerd/config.toml"


def text_of(name):
    return (STORED / name).read_text()


def content_of(name):
    record = json.loads(text_of(name))
    assert record.pop("version") == 1
    return record


def holds_all_of(stored, read):
    """A later format may have more."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return all(key in read and holds_all_of(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list) and isinstance(read, list):
        return len(stored) == len(read) and all(map(holds_all_of, stored, read))
    return stored == read


def annotated(key, name):
    node = Fleet().add("a")
    node.annotations[key] = text_of(name)
    return node


@pytest.fixture
def host(machine):
    shutil.copytree(STORED / "node", machine.path("/"), dirs_exist_ok=True)
    return machine


@pytest.mark.parametrize("purpose", ["requested", "migration"])
def test_a_cordon_is_still_ours(purpose):
    metadata = {
        "name": "node-a",
        "annotations": {"gpufleet.nvidia/cordon": text_of(f"cordon-{purpose}.json")},
        "managedFields": [{"manager": "gpufleet", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}],
    }
    assert cordon.our_purpose({"metadata": metadata, "spec": {"unschedulable": True}}) == purpose


def test_the_claims_in_the_lease(monkeypatch):
    metadata = json.loads(text_of("lease.json"))["metadata"]
    stored = json.loads(metadata["annotations"]["gpufleet.nvidia/claims"])["claims"]
    monkeypatch.setattr(time, "time", lambda: stored["node-a"]["made"])
    claims = lease._read(metadata).slots
    assert (metadata["namespace"], metadata["name"]) == (lease.NAMESPACE, lease.NAME)
    assert set(claims) == {"node-a", lease.RELEASE}
    assert holds_all_of(stored, {name: asdict(claim) for name, claim in claims.items()})


def test_the_labels_and_taints_of_a_handoff():
    read = node_change._record(annotated("gpufleet.nvidia/handoff", "handoff.json"))
    assert holds_all_of(content_of("handoff.json"), read)


def test_a_nodes_record_of_a_migration():
    read = record_of_node(annotated("gpufleet.nvidia/migration", "migration.json"))
    assert holds_all_of(content_of("migration.json"), asdict(read))


def test_the_hosts_copy_of_that_record_resumes_from_its_start(host):
    read = record_of_host(observe_node(host, 1))
    assert holds_all_of({**content_of(f"{STATE}/migration.json"), "step": "cordon"}, asdict(read))


def test_the_record_of_a_maintenance(host):
    node = observe_node(host, 1)
    assert holds_all_of(content_of(f"{STATE}/maintenance.json"), absence.stored_record(node))
    assert absence.cut_off_pods(node) == ["invented/trainer"]


def test_the_runtimes_snapshot(host):
    saved = read_snapshot(host, 42)
    assert saved == content_of(f"{STATE}/runtime-snapshot.json")["files"]
    assert b64decode(saved[CONFIG]) == b"# Invented.\nversion = 2\n"


def test_the_settings_for_a_rollback(host):
    assert holds_all_of(content_of(f"{STATE}/way-back/settings.json"), settings._stored(host))


def test_the_same_containerd_config_still_has_the_stored_digest(host):
    host.answers["/usr/bin/containerd"] = Completed(0, f'version = 2\nimports = ["{CONFIG}"]\n')
    digest = settings._digest(host, {"path": CONFIG, "containerd": "/usr/bin/containerd"})
    assert host.read(settings._RUNTIME_DIGEST) == digest


def test_the_services_that_a_migration_stopped(host):
    assert services._stopped(host) == ["invented-monitor"]


def test_the_packages_for_a_rollback_are_found(host):
    assert host.exists(debs.file_of(packages._OLD, "libcuda1:amd64", "1:550.163.01-2"))
    assert host.exists(rpms.file_of(packages._OLD, "nvidia-driver-libs:i686", "550.163.01-1.el9"))


def test_a_stored_extension_image_is_found(host):
    host.write("/etc/os-release", "ID=bluefin-server\nVERSION_ID=26.10.3\n")
    images = observe_node(host, 1).sysext.stored
    assert [(image.flavour, image.version) for image in images] == [("nvidia-open-595", "26.10.3")]


def test_the_markers_of_a_reboot_are_seen(host):
    host.add_device(A100)
    host.add_switch()
    node = observe_node(host, 1)
    assert {paths.OPTIONS_CHANGED, paths.DRIVER_PURGED} <= set(node.files)
    assert node.driver.fabric.replaced


@pytest.mark.parametrize(("playbook", "stored"), json.loads(text_of("results.json")).items())
def test_results_keep_the_keys_that_users_programs_read(playbook, stored):
    summary = dict.fromkeys(("gpus", "driver", "owner", "pending"), "invented")
    results = results_of(playbook, {"a": Outcome(columns=summary)})
    assert results["schema_version"] == stored["schema_version"]
    assert set(stored["nodes"]["a"]) <= set(results["nodes"]["a"])
