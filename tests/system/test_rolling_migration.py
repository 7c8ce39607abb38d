"""migrate and rollback on a fleet at work, with kills and faults.

Each test says what it starts from. They alternate between the directions, so that few journeys only set one up.
"""

import json
import re
import shlex

import pytest

from tests.lab.commands import wait_for
from tests.support.fleet import (
    REBOOT,
    REGISTRY,
    RESTART,
    add_budget,
    fingerprint,
    hook,
    pod_spec,
    ready_pods,
    run,
    start,
)
from tests.support.jobs import Job
from tests.support.migration import (
    PERMITTED,
    WORKLOAD,
    await_operators_hook,
    deploy_label,
    driver_owner,
    extremes,
    is_in_service,
    kube_node,
    record,
    software,
    start_workload,
    wait_for_workload,
)

ONE = (*PERMITTED, "--limit=gpu1")
STEPS = "cordon drain pause release swap toolkit reboot prove relabel verify uncordon settle done".split()  # noqa: SIM905
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def serving(prepared):
    run(prepared, "handoff", REGISTRY)
    run(prepared, "verify")
    start_workload(prepared)
    return {node.name: software(node) for node in prepared.gpu_nodes}


@pytest.fixture
def busy(lab, serving):
    yield lab
    lab.kubectl("delete", "pdb,deployments,daemonsets", "--selector=app!=inference")
    assert extremes().most_nodes_out <= 1 <= extremes().fewest_pods_ready
    for each in lab.gpu_nodes:
        assert record(each) or (driver_owner(each), software(each)) == ("host", serving[each.name])


@pytest.fixture
def node(busy):
    """The first node, in a fleet that has its own drivers."""
    if any(map(record, busy.gpu_nodes)):
        run(busy, "rollback", *PERMITTED)
    wait_for_workload(busy)
    return busy.node("gpu1")


@pytest.fixture
def migrated(busy):
    if (record(busy.node("gpu1")) or {}).get("step") != "done":
        run(busy, "migrate", *ONE)
    wait_for_workload(busy)
    return busy.node("gpu1")


def kill_before(lab, playbook, step):
    with Job(lab, playbook, *ONE) as job:
        job.wait_for_step("gpu1", step)
    wait_for("the host", lambda: lab.node("gpu1").boot_id())


def assert_a_gpu_pod_starts(lab, node):
    """While every other node is cordoned. The workload fills this one, so one of its pods is replaced."""
    await_operators_hook(node)
    wait_for_workload(lab)
    lab.kubectl("delete", "pod", next(iter(ready_pods(lab, WORKLOAD))))
    wait_for_workload(lab)


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node.kubernetes_name}}


@slow
def test_a_training_job_keeps_its_node_also_when_it_lands_after_the_plan(busy, node, tmp_path):
    start(busy, "Job", "train", pod_spec(**on(node)))
    mark = ["annotate", "pods", "--selector=app=train", "cluster-autoscaler.kubernetes.io/safe-to-evict=false"]
    late = {"ansible.builtin.command": {"argv": ["kubectl", *mark]}, "delegate_to": "localhost", "become": False}
    pods, boot_id = ready_pods(busy, "train"), node.boot_id()
    try:
        for arguments in ([hook(tmp_path, "before_drain", late)], []):
            text = run(busy, "migrate", *ONE, *arguments).text
            assert re.search(r"gpu1 +skipped for default/train-", text), text
            assert (ready_pods(busy, "train"), node.boot_id(), is_in_service(node)) == (pods, boot_id, True)
    finally:
        busy.kubectl("delete", "job", "train")


@slow
def test_the_hosts_branch_and_module_options_are_kept_or_the_node_is_refused(busy, node):
    first = (REBOOT, RESTART, REGISTRY, "--limit=gpu1", "--check")
    assert "REFUSED: driver_branch_changes" in run(busy, "migrate", *first, rc=2).text
    node.run("echo 'options nvidia NVreg_RestrictProfilingToAdminUsers=0' >/etc/modprobe.d/profiling.conf")
    named = json.dumps({"operator_handoff_values": {"driver": {"kernelModuleConfig": {"name": "module-options"}}}})
    try:
        text = run(busy, "migrate", *ONE, "--check", f"-e{named}", rc=2).text
        busy.kubectl(*shlex.split(re.search(r"`kubectl (create configmap .*?)`", text)[1]))
        run(busy, "migrate", *ONE, "--check", f"-e{named}")
    finally:
        node.run("rm /etc/modprobe.d/profiling.conf")


@slow
def test_refusals_and_check_mode_change_nothing(busy, node):
    before = fingerprint(node), kube_node(node)["metadata"]["labels"]
    outcome = run(busy, "migrate", *PERMITTED, "--check")
    assert re.search(
        r"(?s)gpu1: migrate .*Drain.*from the host's 550\S+ to the operator's 595.*Purge .*Reboot.*gpu2: migrate",
        outcome.text,
    )
    assert "Evict pod default/inference" in outcome.text
    text = run(busy, "migrate", REGISTRY, rc=2).text
    assert (text.count("fatal:"), "[permission_missing]" in text) == (1, True)
    text = run(busy, "migrate", *ONE, "-eoperator_handoff_registry=nvcr.io", rc=2).text
    assert re.search(r"\[driver_image_unavailable\].*driver:595.91.07-debian13", text), text
    assert (fingerprint(node), kube_node(node)["metadata"]["labels"]) == before


def test_kills_during_the_purge_and_after_the_relabelling_are_finished_by_the_same_command(busy, node):
    # dpkg's own hook holds the purge open until it is killed too, as by a power cut.
    freeze = "grep -qm1 half-installed && touch /run/purging && pkill -STOP -x dpkg; cat >/dev/null"
    node.run("cat >/etc/dpkg/dpkg.cfg.d/zz", stdin=f"status-logger={freeze}\n")
    with Job(busy, "migrate", *ONE) as job:
        job.wait_for_step("gpu1", "swap")
        wait_for("the purge", lambda: node.run("ls /run/purging", check=False).stdout)
    node.run("rm /etc/dpkg/dpkg.cfg.d/zz; pkill -KILL -x dpkg")
    assert (record(node)["step"], is_in_service(node)) == ("swap", False)
    assert_a_gpu_pod_starts(busy, busy.node("gpu2"))
    assert "[migration_unfinished]" in run(busy, "site", "--limit=gpu1").text
    assert "[too_many_unavailable]" in run(busy, "migrate", *PERMITTED, "--limit=gpu2", rc=2).text
    kill_before(busy, "migrate", "verify")
    run(busy, "migrate", *ONE)
    assert (driver_owner(node), is_in_service(node), deploy_label(busy.node("gpu2"), "driver")) == (
        "operator",
        True,
        "false",
    )


@slow
def test_a_blocked_eviction_restores_the_node_and_halts_the_rest(busy, node):
    start(busy, "Deployment", "db", pod_spec(**on(node)))
    add_budget(busy, "db", 1)
    assert "[budget_unmeetable]" in run(busy, "migrate", *ONE, rc=2).text
    busy.kubectl("scale", "deployment/db", "--replicas=2")
    wait_for("the replica", lambda: len(ready_pods(busy, "db")) == 2)
    boot_id = node.boot_id()
    text = run(busy, "migrate", *PERMITTED, "-enode_maintenance_drain_timeout=8", rc=2).text
    assert "is held by disruption budget default/db" in text
    assert re.search(r"gpu1 +FAILED, restored +\d+ s\ngpu2 +not started", text), text
    assert (node.boot_id(), record(node)) == (boot_id, None)


@slow
def test_a_holder_is_named_and_the_node_restored_with_its_services(busy, node, tmp_path):
    hold = "systemd-run --scope --quiet sh -c 'exec sleep 600 </dev/nvidia0' >/dev/null 2>&1 &"
    late = hook(tmp_path, "before_drain", {"ansible.builtin.shell": f"setsid {hold}"})
    try:
        text = run(busy, "migrate", *ONE, late, rc=2).text
    finally:
        node.run("pkill -xf 'sleep 600'")
    assert re.search(r"(?s)\[driver_in_use\] sleep \(pid \d+\).*FAILED, restored", text), text
    assert node.run("systemctl is-active nvidia-persistenced").stdout == "active\n"


@slow
def test_a_query_selects_and_no_node_starts_after_the_deadline(busy, node):
    desired = {"node_migration_query": "length(pci.gpus) == `2`", "node_migration_deadline": "2020-01-01T00:00:00Z"}
    outcome = run(busy, "migrate", *PERMITTED, f"-e{json.dumps(desired)}")
    assert re.search(r"gpu1 +nothing to do: not selected +-\ngpu2 +not started: past the deadline", outcome.text)
    assert outcome.changed == 0


@slow
def test_the_claim_of_a_job_on_another_controller_holds_until_it_is_broken(busy, node):
    kill_before(busy, "migrate", "pause")
    lease = json.loads(busy.kubectl("get", "lease/gpufleet", "-n", "kube-system", "-o", "json").stdout)
    busy.kubectl("replace", "-f", "-", stdin=re.sub(r"(/\d+/\d+/)\w{12}", r"\g<1>0123456789ab", json.dumps(lease)))
    with Job(busy, "rollback", *ONE) as job:
        job.wait_for("gpufleet_break_lock")
    run(busy, "rollback", *ONE, "-egpufleet_break_lock=true")
    assert record(node) is None


@slow
def test_an_uncordon_lets_no_pod_in_and_an_earlier_cordon_stays(busy, node, tmp_path):
    busy.kubectl("cordon", node.kubernetes_name)
    mark = hook(tmp_path, "before_uncordon", {"ansible.builtin.debug": {"msg": "hook {{ node_migration_node }}"}})
    with Job(busy, "migrate", *ONE, mark) as job:
        job.wait_for_step("gpu1", "release")
        start_pending = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "eager"}, "spec": pod_spec(**on(node))}
        busy.kubectl("create", "-f", "-", stdin=json.dumps(start_pending))
        busy.kubectl("uncordon", node.kubernetes_name)
        text = job.finish().text
    assert ("it is cordoned again" in text, "hook worker-1" in text) == (True, True)
    assert busy.kubectl("get", "pod/eager", "-o", "jsonpath={.spec.nodeName}").stdout == ""
    found = kube_node(node)
    assert (found["spec"]["unschedulable"], "gpufleet.nvidia/cordon" in found["metadata"]["annotations"]) == (
        True,
        False,
    )
    busy.kubectl("delete", "pod/eager")
    busy.kubectl("uncordon", node.kubernetes_name)


@slow
def test_a_rollback_outlasts_an_api_outage_and_keeps_an_edit_of_containerds_config(busy, migrated):
    edit = "oom_score = -500"
    migrated.run(f"sed -i '1i {edit}' /etc/containerd/config.toml")
    saved = json.loads(migrated.run("cat /var/lib/gpufleet/way-back/settings.json").stdout)["runtime"]
    with Job(busy, "rollback", *ONE) as job:
        job.wait_for_step("gpu1", "swap")
        with busy.api_outage():
            job.wait_for("for the API server")
        assert "[runtime_config_kept]" in job.finish().text
    assert edit in migrated.run("cat /etc/containerd/config.toml").stdout
    assert run(busy, "site", RESTART).changed == 0
    original = saved["/etc/containerd/config.toml"]["content"]
    migrated.run("cd /etc/containerd; base64 -d >config.toml; rm $(ls config.toml.*~ | tail -1)", stdin=original)


@slow
def test_a_node_that_never_returns_stays_cordoned_and_the_table_is_shown(busy, node):
    node.run("systemctl mask ssh.service ssh.socket kubelet")
    try:
        text = run(busy, "migrate", *PERMITTED, "-enode_maintenance_reboot_timeout=10", rc=2).text
    finally:
        node.run("systemctl unmask ssh.service ssh.socket kubelet; systemctl start ssh kubelet")
    assert re.search(r"gpu1 +FAILED at reboot, still cordoned +\d+ s\ngpu2 +not started", text), text
    assert (is_in_service(node), driver_owner(busy.node("gpu2"))) == (False, "host")
    node.wait_until_ready()
    command = re.search(r"To roll back, run: ansible-playbook (.*?--limit gpu1)", text)[1]
    assert "rolled back" in run(busy, *shlex.split(command.replace('\\"', '"'))).text


@slow
def test_a_driver_pod_that_never_gets_ready_is_rolled_back_on_request(busy, node):
    # The stand-in driver's container needs this program of the node.
    node.run("chmod -x /usr/lib/lab/driver-container")
    desired = ("-eoperator_handoff_verify_timeout=25", "-enode_migration_rollback_on_failure=true")
    try:
        text = run(busy, "migrate", *PERMITTED, *desired, rc=2).text
    finally:
        node.run("chmod +x /usr/lib/lab/driver-container")
    assert re.search(r"(?s)no Ready driver pod.*gpu1 +FAILED, rolled back +\d+ s\ngpu2 +not started", text), text


@slow
def test_two_jobs_keep_to_the_limit_together(busy, node):
    with Job(busy, "migrate", *ONE) as one, Job(busy, "migrate", *PERMITTED, "--limit=gpu2") as two:
        assert re.search("Waiting: job .* has locked worker", one.finish().text + two.finish().text)
    assert [driver_owner(each) for each in busy.gpu_nodes] == ["operator"] * 2


@slow
def test_a_rollback_mends_a_node_whose_runtime_is_down(busy, migrated):
    busy.kubectl("drain", migrated.kubernetes_name, "--ignore-daemonsets", "--pod-selector=app=inference")
    wait_for_workload(busy)
    busy.kubectl("uncordon", migrated.kubernetes_name)
    migrated.run("echo 'broken /usr/local/nvidia/toolkit' >/etc/containerd/conf.d/99-nvidia.toml")
    migrated.run("systemctl restart containerd", check=False)
    busy.kubectl("wait", f"node/{migrated.kubernetes_name}", "--for=condition=Ready=false", "--timeout=120s")
    assert "rolled back" in run(busy, "rollback", *ONE).text


@slow
def test_site_waits_for_another_jobs_claim(busy):
    run(busy, "rollback", *ONE)
    run(busy, "migrate", *PERMITTED, "--limit=gpu2")
    busy.node("gpu1").run("mkdir -p /run/gpufleet; touch /run/gpufleet/module-options-changed")
    with Job(busy, "rollback", *PERMITTED, "--limit=gpu2") as back:
        back.wait_for_step("gpu2", "cordon")
        assert "has locked worker-2" in run(busy, "site", *ONE).text
        back.finish()


@slow
def test_a_kill_after_every_step_forward_and_back(busy, node):
    for playbook, owner in (("migrate", "operator"), ("rollback", "host")):
        for step in STEPS:
            kill_before(busy, playbook, step)
        run(busy, playbook, *ONE)
        assert (driver_owner(node), is_in_service(node)) == (owner, True)
        assert run(busy, playbook, *ONE).changed == 0
