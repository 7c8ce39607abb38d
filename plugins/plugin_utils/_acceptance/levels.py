"""Take nodes through the levels after the test pod."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._cluster.trial_pods import Outcome
from ...module_utils._common.codes import acceptance as codes
from ...module_utils._common.findings import Refusal
from .._clients.cluster import ClusterClient
from .._handoff.trial import Run, bandwidth_image
from .._reports.tables import abridge
from .._settings.handoff import StackSettings, VerifySettings
from . import bandwidth, diagnostics, peers, pods
from .verdict import BANDWIDTH, DIAGNOSTICS, Applicant, Verdict


@dataclass(frozen=True)
class Bench:
    """What the nodes of a run have in common."""

    cluster: Cluster
    access: ClusterClient
    stack: StackSettings
    # For the namespace and the timeout.
    desired: VerifySettings
    say: Callable[[str], None]


def accept(applicants: Mapping[str, Applicant], bench: Bench, at_once: int = 1) -> dict[str, Verdict]:
    """By host. The tests keep jobs off a node's GPUs, so they take only `at_once` schedulable nodes at a time."""
    verdicts = {host: Verdict() for host in applicants}
    waiting = {host: each for host, each in applicants.items() if each.needs(DIAGNOSTICS)}
    if not waiting:
        return verdicts
    logs = {"verb": "get", "resource": "pods", "subresource": "log", "namespace": bench.desired.verify_namespace}
    bench.access.require_rights([logs])
    # One list spares each busy node its own look, and its wait for a GPU to come free.
    holders = _holders(bench.access) if len(waiting) > 1 else {}
    for host, each in waiting.items():
        if obstacle := pods.obstacle(each):
            verdicts[host].findings.append(obstacle)
        elif names := holders.get(each.node.name):
            verdicts[host].findings.append(pods.in_use(DIAGNOSTICS, f"They are in use by {abridge(names)}."))
    for batch in batches({host: each.node for host, each in waiting.items() if not verdicts[host].error}, at_once):
        _diagnose({host: waiting[host] for host in batch}, verdicts, bench)
        passed = [host for host in batch if waiting[host].needs(BANDWIDTH) and not verdicts[host].error]
        _measure({host: waiting[host] for host in passed}, verdicts, bench)
    _compare(waiting, verdicts, bench)
    return verdicts


def batches(nodes: Mapping[str, KubeNode], at_once: int) -> Iterator[list[str]]:
    """No job is waiting for a cordoned node, so all of those go in the first."""
    cordoned = [host for host, node in nodes.items() if node.cordoned]
    serving = [host for host, node in nodes.items() if not node.cordoned]
    if nodes:
        yield cordoned + serving[:at_once]
    for start in range(at_once, len(serving), at_once):
        yield serving[start : start + at_once]


def _holders(access: ClusterClient) -> dict[str, list[str]]:
    found = defaultdict(list)
    for pod in access.gpu_pods():
        found[pod.node].append(pod.name)
    return found


def _run(level: str, applicants: Mapping[str, Applicant], bench: Bench) -> dict[str, Outcome]:
    run = Run(level, bench.desired.verify_namespace, bench.desired.verify_level_timeout)
    for host, each in applicants.items():
        pods.add_pod(run, host, level, each, bench.cluster, bench.stack)
    if applicants:
        bench.say(f"Running level {level} on {abridge(list(applicants))}, for up to {run.timeout} s")
    return run.outcomes(bench.access)


def _diagnose(applicants: Mapping[str, Applicant], verdicts: Mapping[str, Verdict], bench: Bench) -> None:
    outcomes = _run(DIAGNOSTICS, applicants, bench)
    for host, each in applicants.items():
        outcome = outcomes.get(host)
        if report := diagnostics.read_report(outcome.log if outcome else ""):
            verdicts[host].conclude(DIAGNOSTICS, diagnostics.judge(report, each.gpus))
        else:
            verdicts[host].findings.append(pods.without_result(DIAGNOSTICS, outcome, bench.desired.verify_namespace))


def _measure(applicants: Mapping[str, Applicant], verdicts: Mapping[str, Verdict], bench: Bench) -> None:
    outcomes = _run(BANDWIDTH, applicants, bench)
    for host in applicants:
        outcome = outcomes.get(host)
        if outcome and (wrong := bandwidth.wrong_values(outcome.log)):
            verdicts[host].findings.append(wrong)
        elif outcome and outcome.result == "passed" and (measured := bandwidth.read_bandwidth(outcome.log)):
            verdicts[host].bandwidth = measured
        else:
            verdicts[host].findings.append(pods.without_result(BANDWIDTH, outcome, bench.desired.verify_namespace))


def _compare(applicants: Mapping[str, Applicant], verdicts: Mapping[str, Verdict], bench: Bench) -> None:
    fresh = {
        host: peers.measurement(each.member.device_ids, bandwidth_image(bench.stack, each.desired)[0], measured)
        for host, each in applicants.items()
        if (measured := verdicts[host].bandwidth)
    }
    if not fresh:
        return
    # The bench's cluster may hold one Node only.
    known = {**peers.recorded(bench.access.nodes()), **{applicants[host].node.name: fresh[host] for host in fresh}}
    for host, measurement in fresh.items():
        name, floor, verdict = applicants[host].node.name, applicants[host].desired.verify_min_bandwidth, verdicts[host]
        verdict.conclude(BANDWIDTH, bandwidth.judge(measurement.bandwidth, floor, peers.peers_of(name, known)))
        try:
            # A slow node is no measure for the others.
            bench.access.patch_nodes({name: peers.recording(None if verdict.error else measurement)})
        except Refusal as refusal:
            verdict.findings.append(
                codes.BANDWIDTH_UNRECORDED.finding(
                    f"Later runs will not have this result to compare with. {refusal.findings[0].message}",
                    refusal.findings[0].remedy,
                )
            )
