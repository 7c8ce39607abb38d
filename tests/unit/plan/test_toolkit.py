from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus

from tests.support.machine import A100
from tests.support.planning import DRIVER, RUNC, TOOLKIT, codes, plan, refusal, steps, with_handler

TEMPLATE = "/var/lib/rancher/rke2/agent/etc/containerd/config-v3.toml.tmpl"
BASE = '{{ template "base" . }}\n'
TABLE = "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.'nvidia']\n"
LEFTOVER = "/usr/local/nvidia/toolkit/nvidia-container-runtime"


@pytest.fixture
def rke2(converged):
    converged.machine.add_unit("rke2-agent", "/usr/local/bin/rke2 agent")
    converged.machine.write("/etc/default/rke2-agent", "PATH=/usr/sbin:/usr/bin\n")
    return converged


def test_the_newest_version_that_all_four_have_is_installed_and_held(debian):
    debian.machine.add_device(A100)
    debian.offer_toolkit("1.21.0~rc.1-1")
    debian.offer("libnvidia-container1", version="1.21.0-1")
    planned = steps(plan(debian, TOOLKIT))
    assert planned["install"]["packages"] == [f"{name}=1.20.0-1" for name in TOOLKIT_PACKAGES]
    assert planned["hold"] == sorted(TOOLKIT_PACKAGES)


def test_a_package_that_floated_is_brought_back(converged):
    converged.machine.add_package("libnvidia-container1", "1.20.0-1")
    assert steps(plan(converged, TOOLKIT))["install"]["packages"] == ["libnvidia-container1=1.19.1-1"]


def test_a_pinned_version_is_installed_and_held_again(converged):
    planned = steps(plan(converged, TOOLKIT, container_toolkit_version="1.20.0"))
    assert (planned["install"]["packages"][0], len(planned["hold"])) == ("nvidia-container-toolkit=1.20.0-1", 4)


def test_a_toolkit_refusal_also_stops_the_driver_install(debian):
    debian.machine.add_device(A100)
    planned = plan(debian, DRIVER + TOOLKIT, container_toolkit_version="1.2.0")
    assert "1.20.0-1, 1.19.1-1" in refusal(planned, "toolkit_package_unavailable")


def test_a_stale_spec_is_regenerated_and_its_twin_reported(converged):
    converged.machine.write("/etc/cdi/nvidia.yaml", "kind: nvidia.com/gpu\nhostPath: /usr/lib/libcuda.so.535\n")
    planned = plan(converged, TOOLKIT, container_toolkit_runtime="none")
    assert (steps(planned), codes(planned)) == ({"cdi": ["/etc/cdi/nvidia.yaml"]}, ["cdi_spec_duplicate"])


def test_a_hook_that_the_operators_plugin_names_is_written_once(converged):
    hook = "/opt/nvidia/toolkit/nvidia-cdi-hook"
    converged.machine.write("/var/run/cdi/plugin.json", f'{{"hooks": [{{"path": "{hook}"}}]}}')
    step = steps(plan(converged, TOOLKIT, container_toolkit_runtime="none"))["cdi_hook"]
    assert (step["paths"], step["directories"]) == ([hook], ["/opt/nvidia/toolkit"])
    converged.machine.write(hook, step["content"])
    Path(converged.machine.path(hook)).chmod(0o755)
    assert plan(converged, TOOLKIT, container_toolkit_runtime="none").now == []


def test_no_spec_is_written_before_the_new_module_is_loaded(converged):
    converged.machine.remove("/var/run/cdi/nvidia.yaml")
    converged.machine.smi_fails(18, "Driver/library version mismatch")
    assert plan(converged, TOOLKIT).now == []


def test_the_running_cri_decides_whether_a_restart_is_pending(member):
    planned = plan(member, TOOLKIT, configured=with_handler(), loaded=RUNC)
    assert (planned.now, codes(planned)) == ([], ["restart_pending"])


def test_a_kubelet_on_another_cgroup_driver_is_reported(converged):
    converged.machine.add_process(9, "/usr/bin/kubelet", "--cgroup-driver", "cgroupfs")
    assert codes(plan(converged, TOOLKIT, configured=with_handler(), loaded=with_handler())) == [
        "cgroup_driver_mismatch"
    ]


def test_a_stopped_containerd_is_configured_and_not_started(converged):
    assert list(steps(plan(converged, TOOLKIT, configured=RUNC))) == ["handler"]


def test_the_operators_toolkit_is_left_alone(member):
    member.machine.write("/var/log/pods/gpu-operator_nvidia-container-toolkit-daemonset-ab12c_1/x/0.log")
    assert plan(member, TOOLKIT, configured=RUNC, loaded=RUNC).now == []


def test_another_runtime_is_refused_unless_it_is_left_to_the_user(converged):
    converged.machine.add_process(9, "kubelet", "--container-runtime-endpoint=unix:///run/k0s/containerd.sock")
    assert "k0s" in refusal(plan(converged, TOOLKIT), "runtime_unsupported")
    assert codes(plan(converged, TOOLKIT, container_toolkit_runtime="none")) == []


def test_rke2_is_restarted_and_its_config_is_never_written(rke2):
    planned = plan(rke2, TOOLKIT, loaded=RUNC, gpufleet_allow_restart=True)
    assert (planned.now, [step.details["service"] for step in planned.later]) == ([], ["rke2-agent"])


def test_a_new_path_alone_restarts_nothing(rke2):
    rke2.machine.remove("/etc/default/rke2-agent")
    planned = plan(rke2, TOOLKIT, loaded=with_handler(), gpufleet_allow_restart=True)
    assert (steps(planned)["rke2_path"], planned.slot_stage) == (["rke2-agent"], None)


def test_rke2_can_be_prepared_before_it_is_installed(converged):
    assert steps(plan(converged, TOOLKIT, container_toolkit_runtime="rke2-server")) == {"rke2_path": ["rke2-server"]}


@pytest.mark.parametrize("template", ["version = 3\n", BASE + TABLE])
def test_a_template_that_breaks_the_restart_is_refused_first(rke2, template):
    rke2.machine.write(TEMPLATE, template)
    assert TEMPLATE in refusal(plan(rke2, TOOLKIT, loaded=RUNC, gpufleet_allow_restart=True), "runtime_template_unsafe")


@pytest.mark.parametrize("template", [BASE, TABLE, "{{range $k, $v := .ExtraRuntimes}}{{end}}"])
def test_other_templates_are_fine(rke2, template):
    rke2.machine.write(TEMPLATE, template)
    assert codes(plan(rke2, TOOLKIT, loaded=with_handler())) == []


def test_a_leftover_is_reported_and_its_removal_leads_to_a_restart(rke2):
    rke2.machine.write(LEFTOVER)
    planned = plan(rke2, TOOLKIT, loaded=with_handler(LEFTOVER))
    assert codes(planned) == ["toolkit_shadowed"]
    assert LEFTOVER in planned.findings[0].message
    rke2.machine.remove(LEFTOVER)
    assert codes(plan(rke2, TOOLKIT, loaded=with_handler(LEFTOVER))) == ["restart_pending"]


@pytest.mark.parametrize("cri", [CriStatus(77, False, "x.sock: timed out", None), CriStatus(None, False, "gone", None)])
def test_a_silent_runtime_is_a_warning_and_is_not_restarted(member, cri):
    planned = plan(member, TOOLKIT, configured=with_handler(), loaded=cri, gpufleet_allow_restart=True)
    assert (planned.now, planned.slot_stage, codes(planned)) == ([], None, ["runtime_unconfirmed"])
