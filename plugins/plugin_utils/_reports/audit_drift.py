"""Where like nodes differ. It reads only the entries, so that a merge compares across its reports."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.findings import Finding, tally
from ...module_utils._hardware.peers import TRAITS

Facts = Mapping[str, Any]
# What is compared, what the nodes must share for that, and this node's value.
Trait = tuple[str, tuple[str, ...], str]

COMPARED = {"driver_version": "driver", "toolkit_version": "toolkit", "runtime_version": "runtime"}
_RDMA = "active RDMA ports"


def drift(nodes: Mapping[str, Any]) -> list[Finding]:
    """Other systems and other cards have other versions for good reasons."""
    of_versions = [
        codes.VERSION_DRIFT.finding(
            f"The {system} nodes with {cards} differ in their {subject}: {values}.",
            "Update the runtime where it is older."
            if subject == "runtime"
            else "Run gpufleet.nvidia.upgrade, or finish the migration that is under way.",
        )
        for subject, (system, cards), values in _differences(nodes, _versions)
    ]
    of_hardware = [
        codes.HARDWARE_DRIFT.finding(
            f"The nodes with {cards} differ in their {subject}: {values}.",
            "Check the cables and `ibstat` where there are fewer or slower ones."
            if subject == _RDMA
            else "Unless that is meant, make the few like the many.",
        )
        for subject, (cards, __), values in _differences(nodes, _hardware)
    ]
    return of_versions + of_hardware


def _versions(facts: Facts) -> Iterator[Trait]:
    return ((subject, (facts["os"], facts["gpus"]), facts[name]) for name, subject in COMPARED.items() if facts[name])


def _hardware(facts: Facts) -> Iterator[Trait]:
    """A node whose own GPUs differ has a finding of its own."""
    gpus = facts["hardware"]["gpus"] if facts["hardware"] else []
    if not gpus or not all(gpu["board"] for gpu in gpus):
        return
    like = (facts["gpus"], " ".join(sorted({gpu["board"] for gpu in gpus})))
    for name, subject in TRAITS.items():
        values = {(gpu["board"], gpu["traits"].get(name)) for gpu in gpus}
        if len(values) == len(dict(values)) and all(value for __, value in values):
            yield subject, like, " and ".join(value for __, value in sorted(values))
    # Ports that are unused are often down, and the devices' names differ between machines.
    rates = sorted(state for state in facts["hardware"]["rdma_ports"].values() if state[:1].isdigit())
    yield _RDMA, like, tally(Counter(rates))


def _differences(
    nodes: Mapping[str, Any], traits_of: Callable[[Facts], Iterator[Trait]]
) -> Iterator[tuple[str, tuple[str, ...], str]]:
    groups: dict[tuple[str, tuple[str, ...]], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host, entry in nodes.items():
        if entry["facts"] and entry["status"] != "passed_over":
            for subject, like, value in traits_of(entry["facts"]):
                groups[subject, like][value].append(host)
    return ((subject, like, _listed(values)) for (subject, like), values in groups.items() if len(values) > 1)


def _listed(hosts_by_value: Mapping[str, list[str]]) -> str:
    """The most common first. Long lists of names would bury the values, and each node's entry has its own."""
    return "; ".join(
        f"{value} on {', '.join(hosts) if len(hosts) <= 3 else f'{len(hosts)} nodes'}"
        for value, hosts in sorted(hosts_by_value.items(), key=lambda item: -len(item[1]))
    )
