import json

import pytest

from tests.support.planning import TOOLKIT, codes, plan, refusal, steps
from tests.support.runtimes import NVIDIA, kubespray_config, run_crio, run_kubespray

RESTART = {"gpufleet_allow_restart": True}
VERIFY = {"container_toolkit_runtime": "verify", **RESTART}


@pytest.fixture
def kubespray(converged):
    run_kubespray(converged.machine, kubespray_config({}))
    return converged


def variables(planned):
    remedy = planned.findings[0].remedy
    return json.loads(remedy[remedy.index("{") :])


@pytest.mark.parametrize("desired", [{}, {"container_toolkit_set_as_default": True}])
def test_kubesprays_file_is_left_alone_and_the_variables_mend_it(kubespray, desired):
    planned = plan(kubespray, TOOLKIT, **RESTART, **desired)
    assert (planned.now, planned.later, codes(planned)) == ([], [], ["runtime_handler_drift"])
    run_kubespray(kubespray.machine, kubespray_config(variables(planned)), NVIDIA)
    after = plan(kubespray, TOOLKIT, **RESTART, **desired)
    # The invented daemon keeps runc as its default.
    assert [finding.remedy for finding in after.findings] == ["Restart containerd."] * len(desired)
    assert after.later == []


def test_verify_fails_the_node_but_only_when_all_else_is_done(kubespray):
    assert "there is no nvidia handler" in refusal(plan(kubespray, TOOLKIT, **VERIFY), "runtime_handler_drift")
    kubespray.machine.remove("/var/run/cdi/nvidia.yaml")
    assert list(steps(plan(kubespray, TOOLKIT, **VERIFY))) == ["cdi"]


def test_a_wrong_handler_is_described(kubespray):
    entry = {"name": "nvidia", "type": "io.containerd.runc.v2", "options": {"BinaryName": NVIDIA}}
    run_kubespray(kubespray.machine, kubespray_config({"containerd_additional_runtimes": [entry]}), NVIDIA)
    message = plan(kubespray, TOOLKIT).findings[0].message
    assert "cgroup driver is not runc's and the handler lacks the base spec /etc/containerd/cri-base.json" in message


def test_the_operators_handler_is_no_drift(kubespray):
    binary = "/usr/local/nvidia/toolkit/nvidia-container-runtime"
    entry = {"name": "nvidia", "type": "io.containerd.runc.v2", "options": {"BinaryName": binary}}
    run_kubespray(kubespray.machine, kubespray_config({"containerd_additional_runtimes": [entry]}), binary)
    assert codes(plan(kubespray, TOOLKIT, **VERIFY)) == []


def test_an_earlier_edit_is_reported_before_kubespray_removes_it(kubespray):
    config = kubespray_config(variables(plan(kubespray, TOOLKIT)))
    edited = config.replace("runtimes.nvidia]", "runtimes.nvidia]  # added by gpufleet.nvidia")
    run_kubespray(kubespray.machine, edited, NVIDIA)
    assert codes(plan(kubespray, TOOLKIT)) == ["runtime_config_overwritten"]


def test_the_file_is_edited_on_request(kubespray):
    assert "handler" in steps(plan(kubespray, TOOLKIT, container_toolkit_runtime="edit"))


def test_any_runtime_can_be_verified(converged):
    run_crio(converged.machine)
    assert "crio.conf" in refusal(plan(converged, TOOLKIT, **VERIFY), "runtime_handler_drift")


def test_a_handler_that_names_the_toolkit_without_a_path_is_right(kubespray):
    config = kubespray_config(variables(plan(kubespray, TOOLKIT))).replace("/usr/bin/", "")
    run_kubespray(kubespray.machine, config, "nvidia-container-runtime")
    assert codes(plan(kubespray, TOOLKIT, **VERIFY)) == []


def test_the_advice_names_the_runtimes_to_keep(kubespray):
    entry = {"name": "sysbox", "type": "io.containerd.runc.v2", "options": {}}
    run_kubespray(kubespray.machine, kubespray_config({"containerd_additional_runtimes": [entry]}))
    assert "(this node has sysbox)" in plan(kubespray, TOOLKIT).findings[0].remedy
