"""A pod that asks for no GPU gets none, and no pod loses its own on the way there."""

import json

import pytest

from tests.lab.commands import wait_for
from tests.support.audit import codes
from tests.support.fleet import RESTART, pod_spec, prove, ready_pods, run, start

SHARES_LAB = True
PLUGIN = "-eoperator_handoff_stack=device_plugin"
CONFIG = "/etc/nvidia-container-runtime/config.toml"


def is_closed(node):
    return "when-unprivileged = false" in node.run(f"cat {CONFIG}").stdout


def gpus_after_a_restart(lab, pod):
    def restarts():
        status = "jsonpath={.status.containerStatuses[0]['restartCount','ready']}"
        return lab.kubectl("get", "pod", pod, "-o", status).stdout

    lab.kubectl("exec", pod, "--", "touch", "/end")
    wait_for("the container's restart", lambda: restarts() == "1 true")
    return lab.kubectl("exec", pod, "--", "sh", "-c", "ls /dev | grep -c 'nvidia[0-9]'", check=False).stdout.strip()


@pytest.mark.slow
def test_a_running_envvar_fleet_is_closed_without_a_pod_losing_its_gpu(fleet, tmp_path):
    idle, busy = fleet.node("gpu1"), fleet.node("gpu2")
    try:
        run(fleet, "handoff", PLUGIN, "-eoperator_handoff_device_list_strategy=envvar")
        assert run(fleet, "verify").text.count("a pod used a GPU; gpus_not_isolated") == 2
        spec = pod_spec(runtimeClassName="nvidia", nodeSelector={"kubernetes.io/hostname": busy.kubernetes_name})
        spec["containers"][0] |= {
            "command": ["sh", "-c", "until [ -e /end ]; do sleep 0.2; done"],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        }
        start(fleet, "Deployment", "serve", spec)
        (old,) = ready_pods(fleet, "serve")

        assert f"in use by pod default/{old}" in " ".join(run(fleet, "handoff", PLUGIN).text.split())
        assert (is_closed(idle), is_closed(busy)) == (True, False)
        assert gpus_after_a_restart(fleet, old) == "1"
        run(fleet, "audit", f"-eaudit_report_dir={tmp_path}")
        nodes = json.loads((tmp_path / "report.json").read_text())["nodes"]
        assert [host for host, entry in nodes.items() if "gpus_not_isolated" in codes(entry)] == ["gpu2"]

        run(fleet, "handoff", PLUGIN, RESTART)
        (new,) = wait_for("the pod's replacement", lambda: ready_pods(fleet, "serve"))
        assert (is_closed(busy), new != old, gpus_after_a_restart(fleet, new)) == (True, True, "1")
        assert "isolat" not in prove(fleet)
        assert run(fleet, "handoff", PLUGIN).changed == 0
    finally:
        fleet.kubectl("delete", "deployment", "serve", "--ignore-not-found")
        fleet.remove_handoff()


@pytest.mark.slow
def test_gpus_reach_pods_as_volume_mounts_on_a_closed_node(fleet):
    try:
        run(fleet, "handoff", PLUGIN, "-eoperator_handoff_device_list_strategy=volume-mounts")
        assert is_closed(fleet.node("gpu1"))
        assert "isolat" not in prove(fleet)
    finally:
        fleet.remove_handoff()
