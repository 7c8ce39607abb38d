"""Empty a Node, prove that it is empty, and wait for it to return."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Sequence

from .._common.codes import cluster as codes
from .._common.codes.migration import OPERANDS_STUCK
from .._common.findings import Refusal
from .._common.wait import pause, polls
from . import losses, marks, pods, returning
from .kubectl import Kubectl, Object, last_line

_POLL_SECONDS = 1
# The scheduler tries a waiting pod again within 10 s of its GPU's release.
_RETURN_SECONDS = 12


def drain(
    kubectl: Kubectl,
    node: str,
    rules: losses.DrainRules,
    timeout: int,
    *,
    again: bool = False,
    node_is_down: bool = False,
) -> list[str]:
    """The pods that left. kubectl retries a budget's refusal; the loop covers its other failures and late arrivals.

    `again` says that the Node was drained before. A Node that is down cannot confirm the end of an evicted pod.
    """

    present = kubectl.pods_on(node)
    original = [] if again else [pod["metadata"]["uid"] for pod in present]

    def to_evict(listed: list[Object]) -> list[Object]:
        return [
            pod
            for pod in pods.evictable(listed)
            if (pod["metadata"]["uid"] in original or not pods.returns_harmlessly(pod))
            and not (node_is_down and pods.is_terminating(pod))
        ]

    deadline = time.monotonic() + timeout
    seen: dict[str, None] = {}
    complaint = ""
    evicted: set[str] = set()
    rounds: Counter[str] = Counter()
    remaining = to_evict(present)
    while remaining:
        losses.refuse_losses(node, remaining, rules)
        arrivals = [pod for pod in remaining if pod["metadata"]["uid"] not in evicted]
        _refuse_returns(arrivals, rounds)
        evicted.update(pod["metadata"]["uid"] for pod in arrivals)
        rounds.update(set(map(returning.owner_of, arrivals)))
        seen.update(dict.fromkeys(map(pods.name_of, remaining)))
        seconds = math.ceil(deadline - time.monotonic())
        if seconds <= 0:
            raise _blocked(kubectl, remaining, timeout, complaint)
        drained = kubectl.attempt(
            *("drain", node, "--ignore-daemonsets", f"--timeout={seconds}s", f"--force={rules.force}"),
            # kubectl knows no difference between emptyDirs, and ours have just been judged.
            "--delete-emptydir-data",
            f"--skip-wait-for-delete-timeout={int(node_is_down)}",
            timeout=seconds + 30,
        )
        if not drained.ok:
            complaint = last_line(drained)
            pause(_POLL_SECONDS)
        for __ in polls(_RETURN_SECONDS if returning.may_return(remaining) else 0, _POLL_SECONDS):
            if remaining := to_evict(kubectl.pods_on(node)):
                break
    return list(seen)


def _refuse_returns(arrivals: list[Object], rounds: Counter[str]) -> None:
    """`rounds` says how often each owner's pods were evicted. Any pod may return once, after somebody's uncordon."""
    for pod in arrivals:
        if rounds[returning.owner_of(pod)] >= (1 if returning.may_return([pod]) else 2):
            raise returning.refusal(pod)


def restart_daemon_pods(kubectl: Kubectl, node: str, names: Sequence[str]) -> list[str]:
    """Delete the pods that a DaemonSet will recreate, by their own name or their DaemonSet's."""
    doomed = [
        pod
        for pod in kubectl.pods_on(node)
        if (owner := pods.daemon_set_of(pod)) and {owner, pods.name_of(pod)} & set(names)
    ]
    for pod in doomed:
        kubectl.run(
            "delete", "pod", pod["metadata"]["name"], f"--namespace={pod['metadata']['namespace']}", "--timeout=100s"
        )
    return list(map(pods.name_of, doomed))


def wait_for_operands_to_leave(kubectl: Kubectl, name: str, timeout: int, *, node_is_down: bool) -> bool:
    """A drain passes DaemonSets by. The toolkit's pod undoes its runtime config as it leaves."""
    leaving = {
        pods.name_of(daemon_set)
        for daemon_set in kubectl.items("daemonsets", "--all-namespaces")
        if marks.follows_labels(daemon_set["spec"]["template"]["spec"].get("nodeSelector", {}))
    }
    for waited in polls(timeout, _POLL_SECONDS / 2):
        left = [
            pod
            for pod in kubectl.pods_on(name)
            if pods.daemon_set_of(pod) in leaving and not (node_is_down and pods.is_terminating(pod))
        ]
        if not left:
            return waited > 0
    raise OPERANDS_STUCK.refusal(
        f"After {timeout} s, {pods.names_of(left)} is still on Node {name}.",
        "Read `kubectl describe pod` for it, and the kubelet's log.",
    )


def wait_until_ready(
    kubectl: Kubectl,
    node: str,
    boot_id: str | None,
    daemon_sets: Sequence[str],
    timeout: int,
    old_boot_id: str | None = None,
) -> None:
    for __ in polls(timeout, _POLL_SECONDS):
        if not (obstacle := _obstacle(kubectl, node, (boot_id, old_boot_id), daemon_sets)):
            return
    raise codes.NODE_NOT_READY.refusal(f"After {timeout} s, {obstacle}", f"Read `kubectl describe node {node}`.")


def _obstacle(
    kubectl: Kubectl, name: str, boots: tuple[str | None, str | None], daemon_sets: Sequence[str]
) -> str | None:
    try:
        node = kubectl.get("node", name)
        # Ready lingers for a while after the kubelet has gone; the boot ID shows who said it.
        (wanted, old), reported = boots, node["status"]["nodeInfo"]["bootID"]
        if wanted not in (None, reported) or reported == old:
            return f"the kubelet of Node {name} has not reported since the reboot."
        if not pods.is_ready(node):
            return f"Node {name} is not Ready."
        ready = pods.ready_daemon_sets(kubectl.pods_on(name)) if daemon_sets else []
        missing = [each for each in daemon_sets if each not in ready and _still_selects(kubectl, each, node)]
    except Refusal as refusal:  # The API server may live on the node that is restarting.
        return refusal.findings[0].message
    return f"DaemonSet {', '.join(missing)} has no Ready pod on Node {name}." if missing else None


def _still_selects(kubectl: Kubectl, daemon_set: str, node: Object) -> bool:
    """A rollout may relabel the Node or end a DaemonSet. An operand that the operator has only paused will be back."""
    namespace, name = daemon_set.split("/")
    found = kubectl.find("daemonset", name, f"--namespace={namespace}")
    labels = node["metadata"].get("labels", {})
    return found is not None and all(
        labels.get(key) == value or "paused-for-" in labels.get(key, "")
        for key, value in found["spec"]["template"]["spec"].get("nodeSelector", {}).items()
    )


def _blocked(kubectl: Kubectl, remaining: list[Object], timeout: int, complaint: str) -> Refusal:
    budgets = kubectl.items("poddisruptionbudgets", "--all-namespaces")

    def reason(pod: Object) -> str:
        if pods.is_terminating(pod):
            return "is still terminating"
        holding = [budget for budget in budgets if pods.covers(budget, pod)]
        if holding:
            return f"is held by disruption budget {pods.names_of(holding)}"
        return f"was not evicted ({complaint})" if complaint else "was not evicted"

    reasons = "; ".join(f"pod {pods.name_of(pod)} {reason(pod)}" for pod in remaining)
    return codes.DRAIN_BLOCKED.refusal(
        f"The drain did not finish in {timeout} s: {reasons}.",
        "Make room for the pod elsewhere, relax its budget, or raise node_maintenance_drain_timeout.",
    )
