"""handoff and verify with real helm, on nodes that have their own driver and toolkit."""

import json
import os
import re
import shutil

import pytest
import yaml

from tests.lab.commands import run as run_command
from tests.support.fleet import REBOOT, is_cordoned, pod_spec, prove, ready_pods, role_playbook, run, start

SHARES_LAB = True
NAMESPACE = "--namespace=gpu-operator"
PLUGIN = "-eoperator_handoff_stack=device_plugin"
BRIEFLY = "-eoperator_handoff_verify_timeout=3"


@pytest.fixture
def cluster(fleet):
    yield fleet
    fleet.remove_handoff()


def variables(**values):
    return f"-e{json.dumps({f'operator_handoff_{name}': value for name, value in values.items()})}"


def helm(lab, *arguments, check=True):
    return run_command("helm", *arguments, env=lab.env, check=check).stdout


def state(lab):
    """All that a handoff could change."""
    nodes = json.loads(lab.kubectl("get", "nodes", "-o", "json").stdout)["items"]
    names = lab.kubectl("get", "namespaces,secrets,runtimeclasses,deployments", "-A", "-o", "name").stdout
    return names, [(node["metadata"]["labels"], node["spec"].get("taints")) for node in nodes]


def refused(lab, code, *arguments):
    before = state(lab)
    outcome = run(lab, "handoff", *arguments, rc=2)
    assert outcome.text.count("fatal:") == 1, outcome
    assert f"[{code}]" in outcome.text, outcome
    assert state(lab) == before
    return outcome.text


def test_check_mode_shows_the_values_without_a_password_and_changes_nothing(fleet):
    before = state(fleet)
    proxy = {"operator": {"env": [{"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy.invalid"}]}}
    outcome = run(fleet, "handoff", "--check", "--diff", "-vv", variables(values=proxy, taints=["gpu:NoSchedule"]))
    assert re.search(r'\+ +"driver": \{\n\+ +"enabled": false', outcome.text), outcome
    assert ("HTTPS_PROXY" in outcome.text, "hunter2" in outcome.text) == (True, False)
    assert (outcome.changed, state(fleet)) == (1, before)


@pytest.mark.slow
def test_files_are_byte_stable_and_the_cluster_stays_as_it_is(fleet, tmp_path):
    before, chart = state(fleet), fleet.chart_repository_url
    desired = variables(
        delivery="files", output_dir=str(tmp_path), gitops="flux", chart=chart, taints=["gpu:NoSchedule"]
    )
    run(fleet, "handoff", desired)
    assert (run(fleet, "handoff", desired).changed, state(fleet)) == (0, before)
    assert sorted(os.listdir(tmp_path)) == ["helmrelease.yaml", "images.txt", "nodes.sh", "objects.yaml", "values.yaml"]
    values = yaml.safe_load((tmp_path / "values.yaml").read_text())
    assert (values["driver"]["enabled"], values["toolkit"]["enabled"], values["cdi"]["enabled"]) == (False, False, True)
    assert "kind: ClusterPolicy" in helm(
        fleet, "template", str(fleet.charts["operator"]), "-f", str(tmp_path / "values.yaml")
    )


@pytest.mark.slow
def test_an_unreachable_cluster_a_missing_helm_and_missing_rights_are_one_message_each(fleet, tmp_path, monkeypatch):
    refused(fleet, "cluster_unreachable", "-egpufleet_kube_context=elsewhere")

    fleet.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
    fleet.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
    config = yaml.safe_load(fleet.kubectl("config", "view", "--raw", "--flatten").stdout)
    config["users"][0]["user"]["as"] = "reader"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    assert "create clusterroles" in refused(fleet, "rights_missing", f"-egpufleet_kubeconfig={tmp_path / 'config'}")

    link = shutil.which("helm", path=fleet.env["PATH"])
    os.rename(link, tmp_path / "helm")
    try:
        if shutil.which("helm", path=fleet.env["PATH"]) is None:
            assert "helm is not installed" in refused(fleet, "helm_failed")
    finally:
        shutil.move(tmp_path / "helm", link)


@pytest.mark.slow
def test_the_standalone_plugin_gets_its_runtime_class_and_label_and_is_never_doubled(cluster):
    assert "[allocator_missing]" in run(cluster, "verify", rc=2).text
    cluster.kubectl("delete", "runtimeclass", "nvidia")
    source = variables(chart=cluster.chart_repository_url)
    run(cluster, "handoff", PLUGIN, source)
    prove(cluster)
    assert run(cluster, "handoff", PLUGIN, source).changed == 0
    refused(cluster, "allocator_conflict")

    outcome = run(cluster, "verify", variables(verify_image="nvcr.io/nvidia/cuda:no-such-tag"), "--limit=gpu1", rc=2)
    assert re.search(r"\[test_pod_failed\].*Event: .*no-such-tag", outcome.text)
    assert "[cuda_unsupported]" in run(cluster, "verify", variables(cuda_version="13.0"), "--limit=gpu1", rc=2).text
    assert cluster.kubectl("get", "pods", "-o", "name").stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["gardener", "flux", "argocd"])
def test_somebody_elses_operator_is_left_alone_and_still_verified(cluster, manager):
    cluster.plant_operator(manager, {"driver": {"enabled": False}, "toolkit": {"enabled": False}})
    outcome = run(cluster, "handoff")
    assert ("[managed_elsewhere]" in outcome.text, outcome.changed) == (True, 0)
    operators = ("deployments", "-A", "--selector=app.kubernetes.io/component=gpu-operator")
    assert cluster.kubectl("get", *operators, "-o", "name").stdout.count("\n") == 1
    prove(cluster)


@pytest.mark.slow
def test_a_release_is_upgraded_only_for_new_values_and_a_stuck_one_has_a_way_out(cluster):
    run(cluster, "handoff")
    run(cluster, "verify")
    shared = variables(sharing="time_slicing", sharing_replicas=3)
    assert "Node worker-2" in refused(cluster, "fleet_incomplete", shared, "--limit=gpu1")
    run(cluster, "handoff", shared)
    run(
        cluster,
        "verify",
        variables(verify_image="nvcr.io/nvidia/cuda:12.4.1-base-ubuntu22.04", verify_command="nvidia-smi -L"),
    )
    assert run(cluster, "handoff", shared).changed == 0
    assert len(json.loads(helm(cluster, "history", "gpu-operator", NAMESPACE, "-ojson"))) == 2

    broken = ("--reuse-values", "--set=operator.version=no-such-tag", "--wait", "--timeout=2s")
    helm(cluster, "upgrade", "gpu-operator", str(cluster.charts["operator"]), NAMESPACE, *broken, check=False)
    way_out = re.search(r"run `helm (rollback .*?)`", run(cluster, "handoff", shared, rc=2).text)[1]
    helm(cluster, *way_out.split())
    assert run(cluster, "handoff", shared).changed == 0


@pytest.mark.slow
def test_a_hand_installed_release_is_adopted_only_on_request(cluster):
    own = ("--set=driver.enabled=false,toolkit.enabled=false,operator.logging.level=debug", "--create-namespace")
    helm(cluster, "install", "gpu-operator", str(cluster.charts["operator"]), NAMESPACE, *own)
    assert "[release_not_ours]" in run(cluster, "handoff", rc=2).text
    run(cluster, "handoff", variables(adopt=True))
    assert run(cluster, "handoff").changed == 0


@pytest.mark.slow
def test_verify_names_the_broken_layer_and_tells_a_busy_node_from_it(cluster):
    first, second = cluster.gpu_nodes
    cluster.kubectl("taint", "node", second.kubernetes_name, "team=a:NoSchedule")
    assert "[taint_not_tolerated]" in run(cluster, "handoff").text
    run(cluster, "verify", "--limit=gpu1")
    spec = pod_spec(runtimeClassName="nvidia")
    spec["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    start(cluster, "Pod", "training", spec)
    outcome = run(cluster, "verify", BRIEFLY, rc=2)
    assert re.search(r"Waiting \(\d+ of 3 s\): Node worker-2", outcome.text)
    assert re.search(r"gpu1 .* gpus_busy\ngpu2 .* allocator_missing", outcome.text)
    assert "team=a:NoSchedule" in outcome.text
    first.drop_gpu_from_bus()
    assert "[gpu_lost]" in run(cluster, "verify", "--limit=gpu1", rc=2).text
    first.reboot()


@pytest.mark.slow
def test_mps_comes_and_goes_on_drained_nodes(cluster):
    run(cluster, "handoff")
    run(cluster, "verify")
    for desired in (variables(sharing="mps"), variables(sharing="none")):
        assert run(cluster, "handoff", desired).text.count("Drain Node") == 2
        run(cluster, "verify")
        assert run(cluster, "handoff", desired).changed == 0


@pytest.mark.slow
def test_hand_made_partitions_survive_until_a_layout_replaces_them_on_a_drained_node(cluster, tmp_path):
    node = cluster.node("gpu1")
    node.partition("3g.20gb", "3g.20gb")
    refused(cluster, "mig_unmanaged")
    reboot = (role_playbook(tmp_path, "node_maintenance"), "-enode_maintenance_state=rebooted", REBOOT, "--limit=gpu1")
    assert "3g.20gb" in run(cluster, *reboot, rc=2).text

    def layout(name):
        (tmp_path / "mig.yml").write_text(
            json.dumps({"all": {"hosts": {"gpu1": {"operator_handoff_mig_layout": name}}}})
        )
        return "-i", cluster.env["ANSIBLE_INVENTORY"], "-i", str(tmp_path / "mig.yml")

    run(cluster, "handoff", *layout("keep"))
    run(cluster, "verify")
    assert node.run("nvidia-smi -L").stdout.count("3g.20gb") == 2

    spec = pod_spec(runtimeClassName="nvidia", nodeSelector={"kubernetes.io/hostname": node.kubernetes_name})
    spec["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    start(cluster, "Deployment", "inference", spec)
    pods = ready_pods(cluster, "inference")
    run(cluster, "handoff", *layout({"1g.5gb": 3}))
    assert (node.run("nvidia-smi -L").stdout.count("1g.5gb"), is_cordoned(cluster, node)) == (3, False)
    assert not pods.keys() & ready_pods(cluster, "inference").keys()
    assert run(cluster, "handoff", *layout({"1g.5gb": 3})).changed == 0
