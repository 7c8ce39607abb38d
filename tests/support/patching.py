"""Run `patch` on one lab node."""

from tests.lab import Lab, Node
from tests.lab.commands import wait_for

from .fleet import REBOOT, Outcome, run, table
from .migration import is_in_service, kube_node

_LEFTOVERS = "ls -d /var/lib/gpufleet/{patch*,maintenance.json} /etc/systemd/system/*/gpufleet-patch.conf || true"


def patch(lab: Lab, node: Node, *arguments: str, ends: str) -> Outcome:
    """Checks the node's row in the table, and that it is back in service with nothing left behind."""
    outcome = run(lab, "patch", REBOOT, f"--limit={node.name}", *arguments, rc=2 if "FAILED" in ends else 0)
    assert table(outcome.text)[node.name] == ends, outcome
    assert (is_in_service(node), node.run(_LEFTOVERS).stdout) == (True, "")
    return outcome


def versions(node: Node) -> tuple[str, str]:
    """Of the running kernel and the working driver."""
    return node.kernel(), node.run("nvidia-smi --query-gpu=driver_version --format=csv,noheader").stdout.split()[0]


def await_gpus(node: Node) -> None:
    wait_for(
        "the GPUs", lambda: kube_node(node)["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0", timeout=120
    )
