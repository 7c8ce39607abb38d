"""No purge, reboot or reload under GPU work that a run may not end."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import OPTIONS_CHANGED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.loading import Holder

from tests.support.planning import DRIVER, codes, plan, refusal, steps

GPU = {"devices": [{"path": "/dev/nvidia0", "major": 195, "minor": 0}]}
PRIVILEGED = {**GPU, "resources": {"devices": [{"allow": True}]}}
POD = {"io.kubernetes.cri.sandbox-namespace": "ml", "io.kubernetes.cri.sandbox-name": "train"}
REBOOT = {"gpufleet_allow_reboot": True}


def run_container(machine, linux, annotations=None, **spec):
    bundle = json.dumps({"linux": linux, "annotations": annotations, **spec})
    machine.write("/run/containerd/io.containerd.runtime.v2.task/any/abc/config.json", bundle)


def test_a_pod_that_has_not_opened_its_gpu_makes_a_purge_wait_for_the_drain(member):
    run_container(member.machine, GPU, POD)
    planned = plan(member, DRIVER, host_driver_state="absent")
    assert ("purge" in steps(planned), codes(planned)) == (False, ["reboot_pending"])
    planned = plan(member, DRIVER, host_driver_state="absent", **REBOOT)
    assert ([step.name for step in planned.later], planned.slot_stage.name) == (["purge"], "DRAINED")


@pytest.mark.parametrize(
    ("mounts", "waits"), [([], False), ([{"destination": "/usr/lib/libcuda.so.550.163.01"}], True)]
)
def test_a_privileged_pod_counts_only_if_it_was_given_the_driver(member, mounts, waits):
    run_container(member.machine, PRIVILEGED, POD, mounts=mounts)
    assert ("purge" in steps(plan(member, DRIVER, host_driver_state="absent"))) is not waits


@pytest.mark.parametrize("holder", [Holder("python3", 41, None), Holder("python3", 41, "slurmstepd")])
def test_no_reboot_under_a_process_that_nothing_would_restart(member, holder):
    member.machine.write(OPTIONS_CHANGED)
    member.holders = [holder]
    assert codes(plan(member, DRIVER)) == ["reboot_pending"]
    assert "python3 (pid 41)" in refusal(plan(member, DRIVER, **REBOOT), "driver_in_use")
    assert plan(member, DRIVER, node_maintenance_force=True, **REBOOT).slot_stage.name == "DRAINED"


def test_pods_services_and_a_hung_nvidia_smi_do_not_stop_a_reboot(member):
    member.machine.write(OPTIONS_CHANGED)
    member.holders = [Holder("a", 1, None, in_pod=True), Holder("b", 2, "triton"), Holder("nvidia-smi", 3, None)]
    assert plan(member, DRIVER, **REBOOT).slot_stage.name == "DRAINED"


def test_no_reboot_or_reload_under_a_docker_container(converged):
    run_container(converged.machine, {**GPU, "cgroupsPath": "system.slice:docker:abc"})
    upgrade = {"container_toolkit_version": "1.20.0", "gpufleet_allow_restart": True}
    assert "container abc" in refusal(plan(converged, ["container_toolkit"], **upgrade), "driver_in_use")
    converged.machine.write(OPTIONS_CHANGED)
    assert "container abc" in refusal(plan(converged, DRIVER, **REBOOT), "driver_in_use")
