"""What `handoff`, `verify`, `audit` and `migrate` make of a sysext node."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit import host as audit
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.labels import DEPLOY
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.candidate import describe_candidate, examine
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.sysext.proof import notes
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import MigrationSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.audit import ServedFleet
from tests.support.handoff import ADOPTED, FROM_OPERATOR, Fleet
from tests.support.machine import A100, P100
from tests.support.planning import RUNC
from tests.support.sysext import NEWER, OPEN_615


def described(node):
    seen = observe_node(node.machine, 30)
    runtime = replace(seen.runtime, kind="containerd", cri=CriStatus(77, True, "", RUNC))
    builder = PlanBuilder(
        replace(seen, runtime=runtime, system=replace(seen.system, as_root=True)), read_settings({}), node
    )
    return builder, describe_member(builder, *read_handoff_settings({})[:2])


def test_both_layers_are_the_hosts_even_before_the_toolkit_is_merged(working):
    working.machine.remove("/usr/bin/nvidia-container-runtime")
    working.machine.remove("/usr/lib/extension-release.d/extension-release.nvidia-container-toolkit")
    member = described(working)[1]
    assert (member.driver, member.toolkit, member.driver_fault) == ("host", "host", None)
    assert "extension is not merged" in member.runtime.handler_fault.message


def test_an_unused_card_is_not_counted(working):
    working.machine.add_device(P100)
    member = described(working)[1]
    assert (member.device_ids, member.driver_fault) == ([A100], None)


def test_verify_names_the_first_broken_layer(working):
    working.machine.remove("/var/run/cdi/nvidia.yaml")
    assert described(working)[1].driver_fault.code == "sysext_cdi_stale"
    working.machine.add_unit("nvidia-flavour-guard", active="failed")
    assert described(working)[1].driver_fault.message == "nvidia-flavour-guard failed."
    working.stage(OPEN_615)
    assert described(working)[1].driver_fault.code == "sysext_flavour_conflict"


def test_verify_tells_of_a_driverless_update(working):
    working.install_os(NEWER)
    assert [note.code for note in notes(described(working)[0])] == ["sysext_boot_without_driver"]


def test_audit_runs_the_guard(working):
    working.enable(OPEN_615)
    assert [finding.code for finding in audit.examine(*described(working)).driver] == ["sysext_flavour_conflict"]


def test_audit_names_a_missing_handler_once_and_in_the_runtime(working):
    fleet = ServedFleet()
    fleet.examined["a"] = audit.examine(*described(working))
    errors = [
        each for each in fleet.report(with_cluster=False)["nodes"]["a"]["findings"] if each["severity"] == "error"
    ]
    assert [(each["code"], each["layer"]) for each in errors] == [("sysext_import_missing", "runtime")]


@pytest.mark.parametrize("path", ["/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"])
def test_audit_names_a_missing_or_stale_spec_as_verify_does(working, path):
    working.machine.remove("/var/run/cdi/nvidia.yaml")
    if path.startswith("/etc"):
        working.machine.write(path, "kind: nvidia.com/gpu\nhostPath: /gone")
    examined = audit.examine(*described(working))
    assert [each.code for each in examined.driver + examined.runtime + examined.stale_specs] == ["sysext_cdi_stale"]


@pytest.mark.parametrize("direction", ["migrate", "upgrade"])
@pytest.mark.parametrize("state", ["bare", "working"])
def test_a_migration_refuses_it(request, state, direction):
    builder, member = described(request.getfixturevalue(state))
    candidate = describe_candidate(builder, member, direction, selected=True)
    (blocker,) = examine(candidate, builder, direction, MigrationSettings(), None, "").blockers
    assert (blocker.code, "sysext_guard" in blocker.remedy) == ("migration_unsupported", True)


@pytest.mark.parametrize("toolkit_merged", [True, False])
def test_labels_keep_the_operators_driver_and_toolkit_off_it(working, toolkit_merged):
    if not toolkit_merged:
        working.machine.remove("/usr/bin/nvidia-container-runtime")
        working.machine.remove("/usr/lib/extension-release.d/extension-release.nvidia-container-toolkit")
    fleet = Fleet()
    fleet.add("a", labels=ADOPTED)
    fleet.add("b", **{**FROM_OPERATOR, "toolkit": "operator"})
    system = replace(fleet.members["a"].system, os_id="bluefin-server")
    fleet.members["a"] = replace(described(working)[1], system=system, stack_settings={})
    changes = fleet.plan().changes
    assert changes["node-a"]["labels"] == {f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"}
    assert "node-b" not in changes
