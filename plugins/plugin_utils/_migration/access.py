"""The cluster, as a migration reaches it."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

from ...module_utils._cluster.drain_check import Needs, Outlook
from ...module_utils._cluster.package_probe import Answer
from ...module_utils._common.codes import cluster as codes
from .._clients.cluster import ClusterAccess
from .._clients.decode import decode
from .._clients.node import Result

Execute = Callable[[str, Result], Result]
_PASSING = re.compile(
    r"(?i)refused|unable to connect|timeout|timed out|no answer|deadline exceeded|EOF|connection reset|etcdserver"
    r"|ServiceUnavailable|InternalError|TooManyRequests|unable to handle|client connection lost"
)
_PAUSE = 1


class MigrationAccess(ClusterAccess):
    def outlooks(self, rules_by_node: Mapping[str, Mapping[str, bool]], needs: Needs) -> dict[str, Outlook]:
        if not rules_by_node:
            return {}
        found = self.ask("private_kube_outlook", nodes=dict(rules_by_node), needs=asdict(needs))["outlooks"]
        return {name: decode(Outlook, outlook) for name, outlook in found.items()}

    def config_map(self, namespace: str, name: str) -> dict[str, str]:
        """Empty if there is none."""
        return dict(self.ask("private_kube_read", config_map=f"{namespace}/{name}")["data"])

    def probe_packages(self, questions: Mapping[str, Result], selector: str, timeout: int) -> dict[str, Answer]:
        reply = self.ask("private_kube_packages", questions=json.dumps(questions), selector=selector, timeout=timeout)
        return {host: decode(Answer, answer) for host, answer in reply["answers"].items()}

    def relabel(self, labels_by_node: Mapping[str, Mapping[str, str]], confine: Sequence[str]) -> None:
        changes = {name: {"labels": labels} for name, labels in labels_by_node.items()}
        self.ask("private_kube_relabel", changes=changes, confine=list(confine))


def patiently(execute: Execute, seconds: int, say: Callable[[str], None]) -> Execute:
    """Outlast an outage of the API server, which may live on a node that is rebooting. Every call can be repeated."""

    def run(module: str, arguments: Result) -> Result:
        first_failure = None
        while _is_outage(result := execute(module, arguments)):
            if first_failure is None:
                first_failure = time.monotonic()
                say(f"Waiting up to {seconds} s for the API server: {result['findings'][0]['message']}")
            if time.monotonic() - first_failure >= seconds:
                break
            time.sleep(_PAUSE)
        return result

    return run


def _is_outage(result: Result) -> bool:
    findings = result.get("findings") if result.get("failed") else None
    return any(
        each["code"] == codes.CLUSTER_UNREACHABLE.name and _PASSING.search(each["message"]) for each in findings or ()
    )
