"""The example project through ansible-runner, with AWX's Kubernetes credential and the least rights."""

import pytest

from tests.lab import cluster
from tests.lab.commands import run as run_command
from tests.lab.layout import HUB_ADDRESS
from tests.support.audit import STILL_SUPPORTED, checked, codes
from tests.support.migration import driver_owner, is_in_service, start_workload
from tests.support.runner import PROJECT, launch

pytestmark = pytest.mark.slow
PREFLIGHT = {"gpufleet_allow_restart": "true", "gpufleet_allow_reboot": "true", "node_migration_deadline": ""}
# No handoff has run under this stack, which is Flux's.
OPEN = ["gpus_not_isolated"]
HOST_DRIVERS = {"driver": {"enabled": False, "repository": "registry.lab/nvidia"}, "toolkit": {"enabled": False}}


@pytest.fixture(scope="module")
def env(lab):
    lab.kubectl("create", "namespace", "flux-gpu")
    rights = (PROJECT / "rbac.yaml").read_text().replace("namespace: gpu-operator", "namespace: flux-gpu")
    lab.kubectl("apply", "--filename=-", stdin=rights)
    return {
        **lab.env,
        "KUBECONFIG": "/nonexistent",
        "K8S_AUTH_HOST": f"https://{HUB_ADDRESS}:{cluster.PORT}",
        "K8S_AUTH_API_KEY": lab.kubectl("create", "token", "gpufleet", "--namespace=kube-system").stdout.strip(),
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": str(cluster.CERTIFICATE),
    }


def as_account(lab, env, name):
    return {**env, "K8S_AUTH_API_KEY": lab.kubectl("create", "token", name, "--namespace=kube-system").stdout.strip()}


@pytest.fixture(scope="module")
def namespace(lab, env):
    env = as_account(lab, env, "gpufleet-site")
    site = launch("site", env, container_toolkit_drain_before_restart="true", **PREFLIGHT)
    assert [node["failed"] for node in site.nodes.values()] == [False] * 3
    planted = lab.plant_operator("flux", HOST_DRIVERS)
    assert list(map(codes, launch("verify", env).nodes.values())) == [OPEN, OPEN, []]
    return planted


@pytest.mark.parametrize(
    ("playbook", "mistake", "code"),
    [
        ("site", {"host_driver_branch": "1"}, "setting_invalid"),
        ("handoff", {}, "node_unprepared"),
        ("migrate", {"gpufleet_kube_context": "none"}, "cluster_unreachable"),
    ],
)
def test_results_go_out_when_every_host_fails(env, playbook, mistake, code):
    job = launch(
        playbook,
        env,
        "failed",
        limit="gpu1",
        operator_handoff_delivery="files",
        operator_handoff_output_dir="/nonexistent",
        **mistake,
    )
    assert (job.nodes["gpu1"]["failed"], codes(job.nodes["gpu1"])) == (True, [code]), job.text


@pytest.mark.parametrize("broken", ["gpu1", "gpu2"])
def test_the_results_tell_the_host_that_failed_from_the_others(lab, env, namespace, broken):
    lab.node(broken).run("mv /usr/bin/sudo /root/kept")
    try:
        jobs = [launch(playbook, env, "failed") for playbook in ("site", "verify")]
    finally:
        lab.node(broken).run("mv /root/kept /usr/bin/sudo")
    for job in jobs:
        failed = {host: codes(node) for host, node in job.nodes.items() if node["failed"]}
        assert (failed, len(job.nodes)) == ({broken: ["host_unread"]}, 3), job.text


def test_a_sliced_audit_is_merged(lab, env, namespace):
    env = as_account(lab, env, "gpufleet-audit")
    slices = [launch("audit", env, limit=limit, audit_query="", **STILL_SUPPORTED) for limit in ("gpu1,cpu1", "gpu2")]
    (merged,) = launch("audit_merge", env, **slices[0].artifacts, **slices[1].artifacts).artifacts.values()
    assert (checked(merged)["summary"]["warning"], merged["findings"], merged["cluster_read"]) == (2, [], True)


def test_a_migration_and_its_rollback_need_no_more_rights(lab, env, namespace, tmp_path):
    node, desired = lab.node("gpu1"), {"limit": "gpu1", "operator_handoff_output_dir": str(tmp_path), **PREFLIGHT}
    desired["operator_handoff_driver_version"] = "550.163.01"
    start_workload(lab)
    assert launch("migrate", env, **desired).nodes["gpu1"]["outcome"] == "waits for the values"
    release = ("gpu-stack", lab.charts["operator"], f"--namespace={namespace}", "--reuse-values", "--force-conflicts")
    run_command("helm", "upgrade", *release, f"--values={tmp_path}/migration-values.yaml", env=lab.env)
    for playbook, owner in (("migrate", "operator"), ("rollback", "host")):
        job = launch(playbook, env, **desired)
        assert (driver_owner(node), is_in_service(node), job.nodes["gpu1"]["failed"]) == (owner, True, False)
        assert env["K8S_AUTH_API_KEY"] not in job.text
        audited = launch("audit", env, **STILL_SUPPORTED).nodes
        assert [codes(audited[host]) for host in ("gpu1", "gpu2")] == [OPEN if owner == "host" else [], OPEN]
    assert "gpufleet" in lab.kubectl("get", "events", "--output=json").stdout
