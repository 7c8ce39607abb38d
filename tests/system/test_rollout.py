"""The rollout engine, through playbook reboot on five nodes."""

import json
import re
import shutil

import pytest

from tests.support.fleet import REBOOT, failures, hook, is_cordoned, pod_spec, ready_pods, run, start, table
from tests.support.jobs import Job
from tests.support.migration import kube_node
from tests.support.old_core import oldest_core

PROFILE = "window"
OPT_OUTS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
slow = pytest.mark.slow


@pytest.fixture
def nodes(lab):
    yield lab.nodes
    lab.kubectl("delete", "jobs,deployments,pods", "--all")
    assert not any(is_cordoned(lab, node) for node in lab.nodes.values())


def locally(script, **keywords):
    return {"ansible.builtin.shell": script, "delegate_to": "localhost", "become": False, **keywords}


def logging_hooks(tmp_path, *before_uncordon):
    """Each notes the host in one file, which then tells how many nodes were out at once."""
    log = tmp_path / "log"
    note = f"echo {{}}{{{{{{{{ inventory_hostname }}}}}}}} >>{log}"
    leaving, returning = locally(note.format("+")), locally(note.format("-"))
    return log, (
        hook(tmp_path, "before_drain", leaving),
        hook(tmp_path, "before_uncordon", *before_uncordon, returning),
    )


def most_out(log):
    events = log.read_text().split()
    return max(sum(1 if each[0] == "+" else -1 for each in events[:end]) for end in range(len(events)))


@pytest.mark.parametrize("core", ["installed", pytest.param("oldest", marks=slow)])
def test_two_nodes_pass_a_slow_one_with_more_hosts_than_forks(lab, nodes, tmp_path, monkeypatch, core):
    if core == "oldest":
        monkeypatch.setitem(lab.env, "PYTHONPATH", str(oldest_core()))
    lingers = locally(f"until grep -qe -cpu4 {tmp_path}/log; do sleep 0.2; done", when="inventory_hostname == 'cpu2'")
    (log, hooks), boot_ids = logging_hooks(tmp_path, lingers), {name: node.boot_id() for name, node in nodes.items()}
    text = run(lab, "reboot", REBOOT, "-egpufleet_max_unavailable=50%", "--forks=3", "--limit=cpu*", *hooks).text
    events = log.read_text().split()
    assert (events[:2], events[-1], most_out(log)) == (["+cpu1", "-cpu1"], "-cpu2", 2), text
    assert [name for name, node in nodes.items() if node.boot_id() == boot_ids[name]] == ["gpu1"]
    assert set(table(text).values()) == {"drained, rebooted"}


def test_a_node_waits_for_its_job_while_autoscalers_keep_off(lab, nodes):
    busy = nodes["cpu1"]
    spec = pod_spec(nodeSelector={"kubernetes.io/hostname": busy.kubernetes_name})
    start(lab, "Job", "train", spec)
    (pod,), boot_id = ready_pods(lab, "train"), busy.boot_id()
    lab.kubectl("annotate", "node", busy.kubernetes_name, f"{OPT_OUTS[0]}=true")
    waiting = (REBOOT, "--limit=cpu1", "-enode_maintenance_wait_for=app=train")

    text = run(lab, "reboot", *waiting, "-enode_maintenance_wait_timeout=2").text
    assert (table(text)["cpu1"], is_cordoned(lab, busy)) == (f"skipped for default/{pod}", False)
    assert (busy.boot_id(), list(ready_pods(lab, "train"))) == (boot_id, [pod])

    with Job(lab, "reboot", *waiting, "-enode_maintenance_wait_timeout=300") as job:
        job.wait_for(f"Waiting .* for pod default/{pod}")
        assert [kube_node(busy)["metadata"]["annotations"].get(key) for key in OPT_OUTS] == ["true", "true"]
        lab.kubectl("delete", "job", "train")
        assert table(job.finish().text)["cpu1"] == "drained, rebooted"
    assert [kube_node(busy)["metadata"]["annotations"].get(key) for key in OPT_OUTS] == ["true", None]


@slow
def test_two_jobs_take_one_member_of_etcd_at_a_time_whatever_the_limit(lab, nodes, tmp_path):
    members = [nodes[name].kubernetes_name for name in ("cpu1", "cpu2", "cpu3")]
    lab.kubectl("label", "nodes", *members, "node-role.kubernetes.io/etcd=true")
    log, hooks = logging_hooks(tmp_path)
    desired = (REBOOT, "-egpufleet_max_unavailable=3", *hooks)
    try:
        with Job(lab, "reboot", *desired, "--limit=cpu1") as one, Job(lab, "reboot", *desired, "--limit=cpu2") as two:
            assert re.search("Waiting: job .* has locked worker", one.finish().text + two.finish().text)
        assert most_out(log) == 1
        nodes["cpu3"].run("systemctl stop kubelet")
        lab.kubectl("wait", f"node/{members[2]}", "--for=condition=Ready=Unknown", "--timeout=120s")
        text = run(lab, "reboot", *desired, "--limit=cpu1", "-enode_maintenance_ready_timeout=2", rc=2).text
        assert failures(text, "[etcd_quorum_at_risk]") == 1
    finally:
        nodes["cpu3"].run("systemctl start kubelet")
        lab.kubectl("label", "nodes", *members, "node-role.kubernetes.io/etcd-")
        nodes["cpu3"].wait_until_ready()


@slow
def test_a_host_that_is_lost_with_its_slot_stops_the_others_and_is_finished_later(lab, nodes, tmp_path):
    lost = nodes["cpu1"]
    cut = {"ansible.builtin.shell": "systemctl stop ssh.socket ssh; pkill sshd", "when": "inventory_hostname == 'cpu1'"}
    desired = (REBOOT, "--limit=cpu1,cpu2")
    try:
        text = run(lab, "reboot", *desired, hook(tmp_path, "before_uncordon", cut), rc=2).text
    finally:
        lost.run("systemctl start ssh")
    assert table(text) == {
        "cpu1": "FAILED at before_uncordon, still cordoned",
        "cpu2": "not started: an earlier node failed",
    }
    assert (failures(text, "[host_unreachable]"), is_cordoned(lab, lost)) == (1, True)
    boot_id = lost.boot_id()
    assert table(run(lab, "reboot", *desired).text) == {"cpu1": "back in service", "cpu2": "drained, rebooted"}
    assert lost.boot_id() == boot_id


@slow
def test_the_failure_budget_lets_the_others_go_on(lab, nodes, tmp_path):
    fails = hook(
        tmp_path, "before_drain", {"ansible.builtin.fail": {"msg": "Busy"}, "when": "'1' in inventory_hostname"}
    )
    text = run(lab, "reboot", REBOOT, "--limit=cpu1,cpu2", fails, "-egpufleet_max_failures=1", rc=2).text
    assert (table(text), failures(text, "Busy")) == ({"cpu1": "FAILED, restored", "cpu2": "drained, rebooted"}, 1)


@slow
def test_a_node_that_kured_is_rebooting_is_passed_and_waited_for(lab, nodes):
    name, mark = nodes["cpu1"].kubernetes_name, "weave.works/kured-reboot-in-progress"
    lab.kubectl("annotate", "node", name, f"{mark}=now")
    with Job(lab, "reboot", REBOOT, "--limit=cpu1,cpu2") as job:
        job.wait_for_step("cpu2", "settle")
        assert ("kured is rebooting" in job.text, "cpu1:   0 s" in job.text) == (True, False)
        lab.kubectl("annotate", "node", name, f"{mark}-")
        assert set(table(job.finish().text).values()) == {"drained, rebooted"}


@slow
def test_kubectl_on_another_host(lab, nodes, tmp_path):
    config = lab.kubectl("config", "view", "--raw", "--flatten").stdout
    nodes["cpu4"].run("cat >/tmp/kubeconfig; chmod a+r /tmp/kubeconfig", stdin=config)
    copy = {
        "ansible.builtin.copy": {
            "src": shutil.which("kubectl", path=lab.env["PATH"]),
            "dest": "/usr/bin/",
            "mode": "0755",
        }
    }
    (tmp_path / "copy.yml").write_text(
        json.dumps([{"hosts": "cpu4", "become": True, "gather_facts": False, "tasks": [copy]}])
    )
    run(lab, str(tmp_path / "copy.yml"))
    remote = ("-egpufleet_kubectl_host=cpu4", "-egpufleet_kubeconfig=/tmp/kubeconfig")
    assert table(run(lab, "reboot", REBOOT, "--limit=cpu1", *remote).text) == {"cpu1": "drained, rebooted"}
