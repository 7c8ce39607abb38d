"""A busy lab fleet to migrate, and a watch on what must hold all the while."""

import json
import sys
import time
from dataclasses import dataclass

from tests.lab import Lab, LabError, Node, cluster, processes
from tests.lab.commands import wait_for
from tests.lab.layout import CHECKOUT, LOGS
from tests.support.fleet import REBOOT, REGISTRY, RESTART, add_budget, pod_spec, ready_pods, start

# The lab's hosts run older branches than the chart's.
NEW_BRANCH = "-eoperator_handoff_driver_version=595.91.07"
PERMITTED = (REBOOT, RESTART, REGISTRY, NEW_BRANCH)
WORKLOAD = "inference"
HOOK = "/usr/local/nvidia/toolkit/nvidia-cdi-hook"
# A package that deletes its user makes it anew, so only the users' names are compared.
_ACCOUNTS = "/etc/(passwd|group|g?shadow)-?$"
_SOFTWARE = f"""
dpkg-query -W -f '${{db:Status-Abbrev}} ${{binary:Package}} ${{Version}}\\n'; apt-mark showauto
find /etc /usr/local \\( -type f -o -type l \\) ! -name ld.so.cache ! -path {HOOK} -printf '%p %m %u %l\\n' | sort
find /etc /usr/local -type f ! -name ld.so.cache ! -path {HOOK} -exec md5sum {{}} + | grep -vE '{_ACCOUNTS}' | sort -k2
cut -d: -f1 /etc/passwd | sort
"""


def software(node: Node) -> list[str]:
    """Packages with their versions and marks, and every file of configuration. The CDI hook is the cluster's."""
    return node.run(_SOFTWARE).stdout.splitlines()


def kube_node(node: Node) -> dict:
    return cluster.get(f"/api/v1/nodes/{node.kubernetes_name}")


def record(node: Node) -> dict | None:
    return json.loads(kube_node(node)["metadata"]["annotations"].get("gpufleet.nvidia/migration", "null"))


def deploy_label(node: Node, operand: str) -> str | None:
    return kube_node(node)["metadata"]["labels"].get(f"nvidia.com/gpu.deploy.{operand}")


def is_in_service(node: Node) -> bool:
    spec = kube_node(node)["spec"]
    return not spec.get("unschedulable") and not any("gpufleet" in taint["key"] for taint in spec.get("taints", []))


def driver_owner(node: Node) -> str:
    """By whose nvidia-smi works."""
    commands = {"host": "nvidia-smi -L", "operator": "chroot /run/nvidia/driver nvidia-smi -L"}
    return "+".join(owner for owner, command in commands.items() if node.run(command, check=False).returncode == 0)


def await_operators_hook(node: Node) -> None:
    """Until the device plugin has restarted with the operator's toolkit on, and offers GPUs again."""
    here = f"fieldSelector=spec.nodeName={node.kubernetes_name}"
    plugins = f"/api/v1/pods?labelSelector=app=nvidia-device-plugin-daemonset&{here}"
    wait_for("the new spec", lambda: node.run(f"grep -l {HOOK} /run/cdi/k8s.*", check=False).stdout, interval=0.3)
    wait_for("the plugin", lambda: [pod["status"]["phase"] for pod in cluster.items(plugins)] == ["Running"])
    wait_for("the GPUs", lambda: kube_node(node)["status"]["allocatable"]["nvidia.com/gpu"] != "0")


def start_workload(lab: Lab) -> None:
    """Two GPU pods of which one must always be Ready, and the watch."""
    spec = pod_spec(runtimeClassName="nvidia")
    spec["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    start(lab, "Deployment", WORKLOAD, spec, pods=2)
    add_budget(lab, WORKLOAD, 1)
    (LOGS / "watch.log").unlink(missing_ok=True)
    processes.start("watch", "env", f"PYTHONPATH={CHECKOUT}", sys.executable, "-um", "tests.support.migration")
    wait_for("the watch", (LOGS / "watch.log").read_text)


def wait_for_workload(lab: Lab) -> None:
    wait_for("the workload", lambda: len(ready_pods(lab, WORKLOAD)) == 2, interval=0.3)


@dataclass(frozen=True)
class Extremes:
    most_nodes_out: int
    fewest_pods_ready: int


def extremes() -> Extremes:
    processes.require_running("watch")
    out, ready = zip(*map(json.loads, (LOGS / "watch.log").read_text().splitlines()), strict=True)
    return Extremes(max(out), min(ready))


def _watch() -> None:
    """Print each new pair of nodes out of service and pods Ready."""
    last = None
    while True:
        try:
            nodes, pods = cluster.items("/api/v1/nodes"), cluster.items(f"/api/v1/pods?labelSelector=app={WORKLOAD}")
        except (OSError, LabError):  # An outage of the API server.
            time.sleep(0.3)
            continue
        live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        ready = sum(any(each["ready"] for each in pod["status"].get("containerStatuses", [])) for pod in live)
        if (now := [sum(bool(node["spec"].get("unschedulable")) for node in nodes), ready]) != last:
            print(last := now)
        time.sleep(0.3)


if __name__ == "__main__":
    _watch()
