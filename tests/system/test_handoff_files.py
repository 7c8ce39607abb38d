"""The delivered files, applied as an administrator would, on the mixed fleet of the handoff scenario."""

import json
import subprocess

import pytest

from tests.lab.commands import run as run_command
from tests.lab.layout import CHECKOUT
from tests.support.fleet import prove, run, table

NAMESPACE = "--namespace=gpu-operator"
pytestmark = pytest.mark.slow


@pytest.fixture
def mixed(lab, tmp_path):
    """The options for the inventory, with declarations and a layout that needs a config."""

    def declared(host, **cards):
        system = {"os": "debian13", "runtime": "containerd", "node": lab.node(host).kubernetes_name}
        return {"gpufleet_declared": {**system, **cards}}

    layout = {"operator_handoff_mig_layout": {"1g.5gb": 2, "3g.20gb": 1}}
    hosts = {
        "gpu1": {**declared("gpu1", gpu="A100 PCIe 40GB", count=1), **layout},
        "gpu2": declared("gpu2", gpu="RTX A6000", count=2),
        "cpu1": declared("cpu1", gpu="none"),
    }
    chart = {"operator_handoff_chart_version": "26.7"}
    (tmp_path / "more.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": chart}}))
    sources = (lab.env["ANSIBLE_INVENTORY"], CHECKOUT / "molecule/handoff/inventory", tmp_path / "more.json")
    return [f"--inventory={source}" for source in sources]


def with_least_rights(lab, folder):
    """The option for the AWX example's account."""
    lab.kubectl("apply", f"--filename={CHECKOUT}/examples/awx/rbac.yaml")
    config = json.loads(lab.kubectl("config", "view", "--raw", "--minify", "--flatten", "--output=json").stdout)
    config["users"][0]["user"] = {"token": lab.kubectl("create", "token", "gpufleet", "-nkube-system").stdout.strip()}
    (folder / "kubeconfig").write_text(json.dumps(config))
    return f"-egpufleet_kubeconfig={folder}/kubeconfig"


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_the_script_the_values_and_a_second_run_bring_up_a_mixed_fleet(lab, mixed, tmp_path):
    def get(*arguments):
        return json.loads(lab.kubectl("get", *arguments, "-o", "json").stdout)

    own, theirs = (node.kubernetes_name for node in lab.gpu_nodes)
    live, declared, reported = (tmp_path / name for name in ("live", "declared", "reported"))
    run(lab, "site", *mixed)
    as_files = (*mixed, "-eoperator_handoff_delivery=files", f"-eoperator_handoff_output_dir={live}")
    waiting = run(lab, "handoff", *as_files).text
    assert (table(waiting)["gpu1"], "[values_pending]" in waiting) == ("waits for the values", True), waiting
    run(lab, "render", *mixed, f"-eoperator_handoff_output_dir={declared}")
    assert texts(declared) == texts(live)

    with subprocess.Popen(["sh", live / "nodes.sh"], env=lab.env, stdin=subprocess.DEVNULL) as script:
        try:
            lab.kubectl("wait", f"node/{own}", r"--for=jsonpath={.metadata.labels.gpufleet\.nvidia/fenced}=true")
            lab.kubectl("apply", f"--filename={live / 'objects.yaml'}")
            release = ("gpu-operator", lab.charts["operator"], NAMESPACE, f"--values={live / 'values.yaml'}")
            run_command("helm", "install", *release, env=lab.env)
            assert script.wait(120) == 0
        finally:
            script.kill()
    finished = run(lab, "handoff", *as_files, with_least_rights(lab, tmp_path)).text
    assert table(finished)["gpu1"] == "drained, handed over", finished
    assert "1g.5gb" in lab.node("gpu1").run("nvidia-smi -L").stdout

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
    run_command("sh", live / "nodes.sh", env=lab.env, timeout=60)
    assert marks() == before
    assert any(key.startswith("gpufleet.nvidia/taint-") for key in get("node", own)["metadata"]["annotations"])

    assert run(lab, "handoff", *as_files).changed == 0
    run(lab, "audit", *mixed, f"-eaudit_report_dir={tmp_path}")
    report = f"-eoperator_handoff_audit_report={tmp_path}/report.json"
    rendered = run(lab, "render", *mixed, report, f"-eoperator_handoff_output_dir={reported}").text
    assert (texts(reported), "declaration_differs" in rendered) == (texts(live), False)

    (tmp_path / "no-answer").write_text("#!/bin/sh\nexit 255\n")
    (tmp_path / "no-answer").chmod(0o755)
    (tmp_path / "dead.ini").write_text(f"gpu1 ansible_ssh_executable={tmp_path}/no-answer\n")
    without = run(lab, "handoff", *as_files, f"--inventory={tmp_path}/dead.ini", rc=4)
    assert (texts(live), "[hosts_left_out]" in without.text) == (texts(declared), True), without
