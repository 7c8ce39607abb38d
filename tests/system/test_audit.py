"""The audit names each planted fault, and it alone."""

import json
from typing import NamedTuple

import pytest
import yaml

from tests.lab import access
from tests.lab.commands import run as run_command
from tests.lab.commands import wait_for
from tests.support.audit import STILL_SUPPORTED, checked, codes
from tests.support.fleet import REGISTRY, fingerprint, pod_spec, run

pytestmark = pytest.mark.slow
CONFIG, SPEC = "/etc/containerd/config.toml", "/var/run/cdi/nvidia.yaml"
POLICY = "kubectl patch clusterpolicy cluster-policy --type=merge --patch"
RESTORE_POLICY = "kubectl patch clusterpolicy cluster-policy --type=merge --patch-file policy.json"
LIBRARIES, NVML, NEWER = "/usr/lib/*-linux-gnu/nvidia/current", "libnvidia-ml.so.1", "libnvidia-ml.so.570.1.2"
NODE = "node worker-2"
# A rollout of a bad image stalls at its first node, which may be the other one.
RENEW_VALIDATOR = (
    "kubectl -n gpu-operator wait daemonset/nvidia-operator-validator --for=jsonpath={.status.updatedNumberScheduled}=1"
    "; kubectl -n gpu-operator delete pod -l app=nvidia-operator-validator --field-selector=spec.nodeName=worker-2"
)


class Fault(NamedTuple):
    code: str
    plant: str
    mend: str
    on_node: bool = True


def in_file(code, path, change):
    return Fault(code, f"cp -a {path} /root/kept; {change} {path}", f"cp -a /root/kept {path}")


def moved(code, path):
    return Fault(code, f"mv {path} /root/kept", f"mv /root/kept {path}")


def created(code, kind, spec):
    manifest = {
        "apiVersion": "v1" if kind == "Pod" else "apps/v1",
        "kind": kind,
        "metadata": {"name": "x"},
        "spec": spec,
    }
    return Fault(code, f"echo '{json.dumps(manifest)}' | kubectl create -f -", f"kubectl delete {kind} x", False)


def container(**extra):
    return pod_spec(containers=[{**pod_spec()["containers"][0], **extra}])


NFD = {"metadata": {"labels": {"app": "x"}}, "spec": container(name="nfd-worker")}
FAULTS = [
    in_file("containerd_config_invalid", CONFIG, "echo '[plugins' >>"),
    in_file("cri_disabled", CONFIG, "sed -i '1i disabled_plugins = [\"cri\"]'"),
    in_file("runtime_handler_missing", CONFIG, "sed -i s/runtimes.nvidia/runtimes.other/"),
    Fault(
        "drop_in_orphaned",
        f"mkdir /etc/containerd/conf.d; cp {CONFIG} /etc/containerd/conf.d/99-nvidia.toml",
        "rm -r /etc/containerd/conf.d",
    ),
    in_file("cdi_spec_stale", SPEC, "echo '  - hostPath: /usr/lib/{{6*7}}.so' >>"),
    Fault("cdi_spec_duplicate", f"mkdir -p /etc/cdi; cp {SPEC} /etc/cdi", "rm /etc/cdi/nvidia.yaml"),
    moved("toolkit_absent", "/usr/bin/nvidia-container-runtime"),
    moved("driver_incomplete", "/usr/bin/nvidia-smi"),
    Fault(
        "driver_version_mismatch",
        f"cd {LIBRARIES}; cp -a {NVML} /root/kept; cp {NVML} {NEWER}; ln -sf {NEWER} {NVML}",
        f"cd {LIBRARIES}; rm {NEWER}; mv /root/kept {NVML}",
    ),
    Fault(
        "next_boot_without_driver", "touch /boot/vmlinuz-99.0.0; update-grub", "rm /boot/vmlinuz-99.0.0; update-grub"
    ),
    Fault(
        "driver_reboot_needed",
        "mkdir -p /run/gpufleet; touch /run/gpufleet/module-options-changed",
        "rm /run/gpufleet/module-options-changed",
    ),
    Fault(
        "drivers_doubled",
        "mkdir -p /run/nvidia/driver; mount --bind / /run/nvidia/driver",
        "umount /run/nvidia/driver",
    ),
    Fault(
        "record_unreadable",
        "mkdir -p /var/lib/gpufleet; echo { >/var/lib/gpufleet/migration.json",
        "rm /var/lib/gpufleet/migration.json",
    ),
    in_file("gpu_lost", "/var/lib/gpufleet/gpus.json", """sed -i 's/\\[/["0000:ff:00.0", /'"""),
    moved("host_unread", "/usr/bin/sudo"),
    Fault("node_cordoned", "kubectl cordon worker-2", "kubectl uncordon worker-2", False),
    Fault("taint_not_tolerated", f"kubectl taint {NODE} team=a:NoSchedule", f"kubectl taint {NODE} team-", False),
    Fault(
        "migration_unfinished",
        f"""kubectl annotate {NODE} 'gpufleet.nvidia/migration={{"step": "swap"}}'""",
        f"kubectl annotate {NODE} gpufleet.nvidia/migration-",
        False,
    ),
    created("nfd_doubled", "DaemonSet", {"selector": {"matchLabels": {"app": "x"}}, "template": NFD}),
    created("pod_shm_small", "Pod", container(resources={"limits": {"nvidia.com/gpu": 2}})),
    Fault(
        "operator_pin_ignored",
        f"""{POLICY} '{{"spec": {{"driver": {{"version": "570.1.2"}}}}}}'""",
        RESTORE_POLICY,
        False,
    ),
    Fault(
        "operand_image_unavailable",
        f"""{POLICY} '{{"spec": {{"validator": {{"version": "v0"}}}}}}'; {RENEW_VALIDATOR}""",
        RESTORE_POLICY,
        False,
    ),
    Fault("runtime_down", "systemctl stop containerd", "systemctl start containerd"),
    Fault("gpu_lost", "/usr/lib/lab/boot drop-gpu 1", "true"),
]


@pytest.fixture(scope="module")
def served(prepared):
    run(prepared, "handoff", REGISTRY)
    run(prepared, "verify")
    return prepared


def audit(lab, directory, *arguments, rc=0):
    outcome = run(
        lab, "audit", f"-eaudit_report_dir={directory}", f"-e{json.dumps(STILL_SUPPORTED)}", *arguments, rc=rc
    )
    return outcome, checked(json.loads((directory / "report.json").read_text()))


def test_a_healthy_fleet_has_no_finding_and_stays_as_it_is(served, tmp_path):
    before = [fingerprint(node) for node in served.nodes.values()]
    outcome, report = audit(served, tmp_path, "-eaudit_fail_on=warning")
    counts = {"error": 0, "not_checked": 0, "warning": 0, "ok": 2, "passed_over": 1}
    assert (report["summary"], report["findings"]) == (counts, [])
    assert (outcome.changed, [fingerprint(node) for node in served.nodes.values()]) == (0, before)
    assert "gpu1" in (tmp_path / "report.html").read_text()
    outcome, report = audit(served, tmp_path, f"-eaudit_previous_report={tmp_path}/report.json")
    assert "0 new, 0 fixed, 0 standing." in outcome.text
    entry = report["nodes"]["gpu2"]
    assert (entry["groups"], entry["facts"]["allocatable"]) == (["gpu_nodes"], {"nvidia.com/gpu": 2})


def test_a_lost_host_and_a_lost_cluster_do_not_end_the_run(served, tmp_path):
    address = served.node("cpu1").address
    (tmp_path / "hosts.ini").write_text(f"lost ansible_host={address} ansible_port=1 ansible_control_path=none\n")
    inventories = ("-i", str(tmp_path / "hosts.ini"), "-i", served.env["ANSIBLE_INVENTORY"])
    __, report = audit(served, tmp_path, *inventories, "-egpufleet_kube_context=none", "--check", rc=2)
    faults = {host: entry["first_fault"] for host, entry in report["nodes"].items()}
    unread = dict.fromkeys(("gpu1", "gpu2"), "cluster_unreachable")
    assert faults == {"lost": "host_unreachable", **unread, "cpu1": None}
    assert (codes(report), report["summary"]["not_checked"]) == (["cluster_unreachable"], 2)
    __, report = audit(served, tmp_path, "-egpufleet_kube_context=none", "-eaudit_cluster=false")
    assert report["summary"]["ok"] == 2


def test_a_fleet_is_compared_with_its_inventory(served, tmp_path):
    inventory = yaml.safe_load(access.INVENTORY.read_text())
    del inventory["all"]["children"]["gpu_nodes"]["hosts"]["gpu2"]
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    asked = ("-eoperator_handoff_sharing=time_slicing", "-eoperator_handoff_taints=team=a:NoSchedule")
    __, report = audit(served, tmp_path, f"--inventory={tmp_path}/hosts.json", *asked, rc=2)
    assert codes(report["nodes"]["gpu1"]) == ["sharing_differs", "taints_differ"]
    assert [node["name"] for node in report["unlisted_nodes"]] == [served.node("gpu2").kubernetes_name]


@pytest.mark.parametrize("fault", FAULTS, ids=[fault.code for fault in FAULTS])
def test_a_planted_fault_is_the_only_finding(served, tmp_path, fault):
    def carry_out(script):
        if fault.on_node:
            served.node("gpu2").run(script)
        else:
            run_command("sh", "-ec", f"cd {tmp_path}; {script}", env=served.env)

    def is_named():
        before = fingerprint(served.node("gpu2"))
        outcome, report = audit(served, tmp_path, "--limit=gpu2", "-eaudit_fail_on=never")
        print(outcome)
        assert (outcome.changed, fingerprint(served.node("gpu2"))) == (0, before)
        assert "/usr/lib/42" not in outcome.text
        return codes(report["nodes"]["gpu2"]) == [fault.code]

    spec = served.kubectl("get", "clusterpolicy/cluster-policy", "--output=jsonpath={.spec}").stdout
    (tmp_path / "policy.json").write_text(f'{{"spec": {spec}}}')
    carry_out(fault.plant)
    try:
        # The cluster needs a moment to show a fault, and to recover from the last.
        wait_for(f"the audit to name {fault.code} alone", is_named, timeout=45)
    finally:
        carry_out(fault.mend)
