"""The delivered files, applied as an administrator would, on the mixed fleet of the handoff scenario."""

import json
import re
import subprocess

import pytest

from tests.lab.commands import run as run_command
from tests.lab.commands import wait_for
from tests.lab.layout import CHECKOUT
from tests.support.fleet import prove, run

NAMESPACE = "--namespace=gpu-operator"
pytestmark = pytest.mark.slow


def test_the_script_and_the_values_bring_up_a_mixed_fleet(lab, tmp_path):
    def get(*arguments):
        return json.loads(lab.kubectl("get", *arguments, "-o", "json").stdout)

    own, theirs = (node.kubernetes_name for node in lab.gpu_nodes)
    mixed = ("-i", lab.env["ANSIBLE_INVENTORY"], "-i", str(CHECKOUT / "molecule/handoff/inventory"))
    run(lab, "site", *mixed)
    run(lab, "handoff", *mixed, "-eoperator_handoff_delivery=files", f"-eoperator_handoff_output_dir={tmp_path}")

    with subprocess.Popen(["sh", tmp_path / "nodes.sh"], env=lab.env, stdin=subprocess.DEVNULL) as script:
        try:
            lab.kubectl("wait", f"node/{own}", r"--for=jsonpath={.metadata.labels.gpufleet\.nvidia/fenced}=true")
            lab.kubectl("apply", f"--filename={tmp_path / 'objects.yaml'}")
            release = ("gpu-operator", lab.charts["operator"], NAMESPACE, f"--values={tmp_path / 'values.yaml'}")
            run_command("helm", "install", *release, env=lab.env)
            assert script.wait(120) == 0
        finally:
            script.kill()
    (partition,) = re.findall(r"is drained: (.*)", (tmp_path / "nodes.sh").read_text())
    run_command("sh", "-c", partition, env=lab.env)
    wait_for("the partitions", lambda: "1g.5gb" in lab.node("gpu1").run("nvidia-smi -L").stdout, interval=1)

    prove(lab, *mixed)
    assert get("node", own)["status"]["allocatable"]["nvidia.com/mig-1g.5gb"] == "2"
    assert get("node", theirs)["status"]["allocatable"]["nvidia.com/gpu"] == "8"
    events = get("events", NAMESPACE, "--field-selector=reason=Scheduled")["items"]
    landed = [event["involvedObject"]["name"] for event in events if event["message"].endswith(own)]
    assert any("device-plugin" in pod for pod in landed)
    assert [pod for pod in landed if "driver" in pod or "toolkit" in pod] == []

    def marks():
        return [(node["metadata"]["labels"], node["spec"]["taints"]) for node in get("nodes", own, theirs)["items"]]

    before = marks()
    assert not any("gpufleet.nvidia/fenced" in labels for labels, __ in before)
    run_command("sh", tmp_path / "nodes.sh", env=lab.env, timeout=60)
    assert marks() == before
