"""What an invented machine shows by itself."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import KNOWN_GPUS, OPTIONS_CHANGED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import ContainerdConfig
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.detect import Runtime
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.host import examine
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.audit import STILL_SUPPORTED, ServedFleet, codes
from tests.support.gpu_reports import REMAP_PENDING, show_hardware, xid
from tests.support.machine import A100
from tests.support.planning import CONFIG, RUNC, with_handler

UP = CriStatus(77, True, "", with_handler())


def audit(machine, cri=UP, config=(), details=False, **variables):
    node = observe_node(machine, 30, details)
    files = replace(ContainerdConfig("1.7.24", 2, "", False, with_handler(), []), **dict(config))
    runtime = Runtime("containerd", node.runtime.socket, cri, "containerd", "/usr/bin/containerd", CONFIG, files)
    node = replace(node, runtime=runtime, system=replace(node.system, as_root=True))
    builder, fleet = PlanBuilder(node, read_settings({**STILL_SUPPORTED, **variables}), None), ServedFleet()
    fleet.examined["a"] = examine(
        builder,
        describe_member(builder, *read_handoff_settings(variables)[:2]),
        declared=variables.get("gpufleet_declared"),
    )
    return codes(fleet.report(with_cluster=False)["nodes"]["a"])


def test_a_converged_node_has_no_finding_whatever_a_run_is_allowed(member):
    assert audit(member.machine) == audit(member.machine, host_driver_state="absent", gpufleet_allow_reboot=True) == []


def test_hardware_that_could_not_be_read_is_not_called_healthy(member):
    assert audit(member.machine, details=True) == ["hardware_unread"] * 2
    show_hardware(member.machine)
    assert audit(member.machine, details=True) == []
    show_hardware(member.machine, REMAP_PENDING)
    assert audit(member.machine, details=True) == ["gpu_repair_pending"]


def test_a_gpu_that_the_bus_and_the_log_both_miss_is_one_fault(member):
    show_hardware(member.machine, log=xid(79))
    member.machine.write("/sys/bus/pci/devices/0000:17:00.0/config", b"\xff" * 4)
    assert audit(member.machine, details=True) == ["gpu_lost"]


def test_a_host_is_compared_with_its_declaration(member):
    declared = {"gpu": A100, "count": 1, "os": "debian13", "runtime": "containerd", "containerd": "1.7"}
    assert audit(member.machine, gpufleet_declared=declared) == []
    assert audit(member.machine, gpufleet_declared={**declared, "count": 8}) == ["declaration_differs"]


def test_a_bare_node_has_one_fault(debian):
    debian.machine.add_device(A100)
    assert audit(debian.machine, replace(UP, settings=RUNC), {"settings": RUNC}) == ["driver_absent"]


@pytest.mark.parametrize(
    ("config", "code"),
    [
        ({"settings": RUNC}, "runtime_handler_missing"),
        ({"settings": None, "cri_disabled": True}, "cri_disabled"),
        ({"settings": None, "cri_disabled": True, "error": "invalid disabled plugin URI"}, "cri_disabled"),
        ({"settings": None, "error": "line 3: no value"}, "containerd_config_invalid"),
        ({"orphaned_drop_ins": ["/etc/containerd/conf.d/99-nvidia.toml"]}, "drop_in_orphaned"),
    ],
)
def test_a_fault_in_the_files_counts_while_the_service_still_works(member, config, code):
    assert audit(member.machine, config=config) == [code]


def test_a_runtime_that_is_down_is_blamed_on_its_config_first(member):
    down = CriStatus(None, False, "connection refused", None)
    assert audit(member.machine, down) == ["runtime_down"]
    assert audit(member.machine, down, {"settings": None, "error": "no value"}) == ["containerd_config_invalid"]


@pytest.mark.parametrize(
    ("plant", "code"),
    [
        (lambda machine: machine.write(OPTIONS_CHANGED), "driver_reboot_needed"),
        (lambda machine: machine.add_kernel("6.99.0-amd64"), "next_boot_without_driver"),
        (lambda machine: machine.remove("/usr/bin/nvidia-container-runtime"), "toolkit_absent"),
        (lambda machine: machine.write("/run/nvidia/driver/usr/bin/nvidia-smi"), "drivers_doubled"),
        (
            lambda machine: machine.write("/var/run/cdi/nvidia.yaml", "kind: nvidia.com/gpu\nhostPath: /a"),
            "cdi_spec_stale",
        ),
    ],
)
def test_one_fault_gives_one_finding(member, plant, code):
    plant(member.machine)
    assert audit(member.machine) == [code]


def test_the_inventorys_count_is_checked(member):
    assert audit(member.machine, host_driver_expected_gpus=2) == ["gpu_lost"]


@pytest.mark.parametrize("left", [0, 1])
@pytest.mark.parametrize("workload", [None, "container", "vm-passthrough"])
def test_a_gpu_that_did_not_come_back_from_a_boot(debian, left, workload):
    machine = debian.machine
    machine.write("/etc/machine-id", "m")
    machine.write(KNOWN_GPUS, '{"version": 1, "machine_id": "m", "gpus": ["0000:17:00.0", "0000:65:00.0"]}')
    for __ in range(left):
        machine.add_device(A100)
    assert audit(machine, replace(UP, settings=RUNC), {"settings": RUNC}, operator_handoff_workload=workload) == [
        "gpu_lost"
    ]


def test_one_fault_does_not_end_the_search(member):
    member.machine.add_package("libnvidia-container1", "1.20.0-1", "hi")
    orphan = {"orphaned_drop_ins": ["/etc/containerd/conf.d/99-nvidia.toml"]}
    assert audit(member.machine, config=orphan) == ["toolkit_out_of_step", "drop_in_orphaned"]


def test_the_drop_in_that_should_have_brought_the_handler_is_named(member):
    config = {"settings": RUNC, "orphaned_drop_ins": ["/etc/containerd/conf.d/99-nvidia.toml"]}
    assert audit(member.machine, config=config) == ["runtime_handler_missing", "drop_in_orphaned"]


@pytest.mark.parametrize("flaw", [{"systemd_cgroup": False}, {"runtime_type": ""}])
def test_a_handler_that_is_unlike_runc(member, flaw):
    settings = with_handler()
    settings.handlers["nvidia"] = replace(settings.handlers["nvidia"], **flaw)
    assert audit(member.machine, config={"settings": settings}) == ["runtime_handler_drift"]


def test_the_operators_handler_needs_its_binary(member):
    binary = "/usr/local/nvidia/toolkit/nvidia-container-runtime"
    state = (replace(UP, settings=with_handler(binary)), {"settings": with_handler(binary)})
    assert audit(member.machine, *state) == ["toolkit_absent"]
    member.machine.write(binary)
    assert audit(member.machine, *state) == []
