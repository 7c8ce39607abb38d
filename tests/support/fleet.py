"""Drive playbooks and workloads on the lab."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.lab import Lab, Node
from tests.lab.commands import wait_for
from tests.lab.images import POD_IMAGE

RESTART = "-egpufleet_allow_restart=true"
REBOOT = "-egpufleet_allow_reboot=true"
# Only this one has a driver image for Debian.
REGISTRY = "-eoperator_handoff_registry=registry.lab"
_FINGERPRINT = """
dpkg --get-selections; dpkg-query -W; ls /sys/module | grep nvidia || true; cat /proc/sys/kernel/random/boot_id
find /etc /boot /var/lib/apt/lists -type f -printf '%p %s %T@\\n' | sort; pidof containerd || true
"""


@dataclass(frozen=True)
class Outcome:
    rc: int
    # Both streams, with the line wrapping of warnings undone.
    text: str

    @property
    def changed(self) -> int:
        return sum(map(int, re.findall(r" changed=(\d+) ", self.text)))

    def __str__(self) -> str:
        return self.text


def run(lab: Lab, playbook: str, *arguments: str, rc: int = 0) -> Outcome:
    result = lab.playbook(playbook, *arguments, check=False)
    assert result.returncode == rc, result.stdout + result.stderr
    assert "[WARNING]: {" not in result.stderr, f"a warning is printed as data:\n{result.stderr}"
    return Outcome(result.returncode, result.stdout + result.stderr)


def refused(lab: Lab, node: Node, code: str, *arguments: str) -> str:
    """Run site on the node, and check that it fails with this code and changes nothing."""
    before = fingerprint(node)
    outcome = run(lab, "site", f"--limit={node.name}", *arguments, rc=2)
    assert f"[{code}]" in outcome.text, outcome
    assert fingerprint(node) == before
    return outcome.text


def prove(lab: Lab, *arguments: str) -> str:
    """Check that a pod gets a GPU on both nodes, and that the audit then finds no error. Returns verify's output."""
    verified = run(lab, "verify", *arguments).text
    assert verified.count("a pod used a GPU") == 2, verified
    audited = run(lab, "audit", *arguments).text
    assert re.search(r"(?m)^0 broken, ", audited), audited
    return verified


def role_playbook(directory: Path, role: str) -> str:
    play = {"hosts": "gpu_nodes", "gather_facts": False, "become": True, "roles": [f"gpufleet.nvidia.{role}"]}
    (directory / "role.yml").write_text(json.dumps([play]))
    return str(directory / "role.yml")


def hook(directory: Path, name: str, *tasks: dict) -> str:
    (directory / f"{name}.yml").write_text(json.dumps(tasks))
    return f"-enode_migration_{name}={directory / name}.yml"


def table(text: str) -> dict[str, str]:
    """Each node's outcome in a closing table."""
    rows = re.split(r"(?m)^NODE +OUTCOME +OUT OF SERVICE\n", text)[-1].partition("\nok: ")[0].splitlines()
    return {cells[0]: cells[1] for row in rows if len(cells := re.split(r"  +", row)) == 3}


def failures(text: str, cause: str) -> int:
    """How many tasks have failed with it. From 2.19, Ansible itself prints each failure in two forms."""
    return sum(line.startswith("fatal:") and cause in line for line in re.sub(r"\x1b\[[\d;]*m", "", text).splitlines())


def fingerprint(node: Node) -> list[str]:
    return node.run(_FINGERPRINT).stdout.splitlines()


def is_cordoned(lab: Lab, node: Node) -> bool:
    return lab.kubectl("get", "node", node.kubernetes_name, "-o", "jsonpath={.spec.unschedulable}").stdout == "true"


def pod_spec(**extra) -> dict:
    container = {"name": "main", "image": POD_IMAGE, "command": ["sleep", "3600"]}
    return {"terminationGracePeriodSeconds": 1, "containers": [container], **extra}


def start(lab: Lab, kind: str, name: str, spec: dict, pods: int = 1) -> None:
    """Create a Pod, Job, Deployment or DaemonSet, and wait until its pods are Ready."""
    labels = {"app": name}
    if kind == "Job":
        spec = {"template": {"metadata": {"labels": labels}, "spec": {**spec, "restartPolicy": "Never"}}}
    elif kind != "Pod":
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
        spec |= {"replicas": pods} if kind == "Deployment" else {}
    _create(lab, {"Pod": "v1", "Job": "batch/v1"}.get(kind, "apps/v1"), kind, name, spec)
    wait_for(f"{name} to be Ready", lambda: len(ready_pods(lab, name)) == pods, interval=0.3)


def add_budget(lab: Lab, name: str, minimum: int) -> None:
    spec = {"minAvailable": minimum, "selector": {"matchLabels": {"app": name}}}
    _create(lab, "policy/v1", "PodDisruptionBudget", name, spec)
    lab.kubectl("wait", f"pdb/{name}", f"--for=jsonpath={{.status.desiredHealthy}}={minimum}")


def ready_pods(lab: Lab, name: str) -> dict[str, str]:
    """Each Ready pod's Node, by the pod's name."""
    items = json.loads(lab.kubectl("get", "pods", "-l", f"app={name}", "-o", "json").stdout)["items"]
    return {
        pod["metadata"]["name"]: pod["spec"]["nodeName"]
        for pod in items
        if "deletionTimestamp" not in pod["metadata"]
        and any(status["ready"] for status in pod["status"].get("containerStatuses", []))
    }


def _create(lab: Lab, api_version: str, kind: str, name: str, spec: dict) -> None:
    metadata = {"name": name, "labels": {"app": name}}
    manifest = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    lab.kubectl("create", "-f", "-", stdin=json.dumps(manifest))
