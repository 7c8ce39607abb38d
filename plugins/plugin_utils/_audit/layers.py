"""A node's row in the report: the health rules' findings by layer, each with its owner."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.codes.driver import GPU_LOST, INFOROM_CORRUPTED
from ...module_utils._hardware.health import SMI
from .._handoff import serving
from .._handoff.member import NOBODY, OPERATOR
from .._health import driver, runtime
from .._health.check import Result, all_results
from .._health.observed import Observed, observe
from .._health.rule import ALLOCATOR, DRIVER, HARDWARE, LAYERS, RUNTIME, SCHEDULING, Effect
from .host import Examined
from .layer import Layer
from .surroundings import Surroundings

_STILL_SERVING = (Effect.UNFIT, Effect.SERVES)
# The driver's rules find these, since they also serve where the hardware is not read.
_OF_THE_CARDS = (GPU_LOST.name, INFOROM_CORRUPTED.name)


def judge(host: str, examined: Examined, surroundings: Surroundings | None) -> tuple[KubeNode | None, list[Layer]]:
    """The Node, and the layers in order."""
    member = examined.member
    seen = Observed(host, member)
    if surroundings and member.runs_containers:
        seen = observe({host: member}, surroundings.around(member.system.boot_id, member.system.machine_id))[host]
    seen = replace(seen, examined=examined, surroundings=surroundings)
    results = all_results(seen)
    owners = _owners(seen, examined, results)
    if seen.runs_containers and member.hardware and SMI not in member.hardware.unknown:
        owners[HARDWARE] = member.hardware.virtualization or "unknown"
    waits = {DRIVER: driver.waits_for_pods(seen), ALLOCATOR: seen.node is not None and not seen.node.ready}
    layers = []
    for name in LAYERS:
        own = [each for each in results if _layer_of(each) == name]
        serves = all(each.rule.effect in _STILL_SERVING for each in own if each.is_error)
        layers.append(Layer(owners.get(name), [each.finding for each in own], serves, waits.get(name, False)))
    return seen.node, layers


def _layer_of(result: Result) -> str:
    return HARDWARE if result.finding.code in _OF_THE_CARDS else result.rule.layer


def _owners(seen: Observed, examined: Examined, results: list[Result]) -> dict[str, str]:
    """Of the layers that were judged."""
    node, cluster = seen.node, seen.cluster
    if not seen.runs_containers:
        has_fault = any(each.rule.effect is not Effect.SERVES for each in results)
        return {DRIVER: examined.driver_owner} if has_fault else {}
    owners = {DRIVER: examined.driver_owner, RUNTIME: NOBODY if runtime.leftovers(seen) else seen.member.toolkit}
    if not (node and cluster):
        return {**owners, SCHEDULING: "kubelet"} if seen.unplaced else owners
    if driver.leftovers(seen):
        owners[DRIVER] = NOBODY
    elif seen.member.driver == OPERATOR or driver.waits_for_pods(seen):
        owners[DRIVER] = OPERATOR
    has_plugin = serving.has_stack(cluster) or serving.offered(node)
    allocator = "dra" if serving.uses_dra(cluster, node) else "device_plugin" if has_plugin else NOBODY
    return {**owners, ALLOCATOR: allocator, SCHEDULING: "kubelet"}
