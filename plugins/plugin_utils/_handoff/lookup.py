"""Ask the cluster who runs a stack, and for its release."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ...module_utils._cluster import helm_charts, snapshot
from ...module_utils._cluster.helm import Release
from ...module_utils._cluster.snapshot import Cluster, Component
from ...module_utils._common.findings import Refusal
from .._clients.cluster import ClusterClient
from .installation import INSTANCE, Installation, find_installation
from .labels import is_gpu_node
from .member import Member
from .source import ChartSource


def read_installation(
    access: ClusterClient, cluster: Cluster, members: Iterable[Member], stack: str, source: ChartSource
) -> Installation:
    kinds = [kind for kind in helm_charts.KINDS if kind in cluster.resources]
    owners = access.chart_owners(kinds) if kinds else helm_charts.ChartOwners({}, [])
    components = _at_work(cluster, members, source)
    found = find_installation(replace(cluster, components=components), stack, source.release, source.namespace)
    release = _release_of(found.main) if found.main else f"{source.namespace}/{source.release}"
    return replace(found, manager=owners.by_release.get(release, found.manager), missing_rights=owners.missing_rights)


def read_release(access: ClusterClient, found: Installation, source: ChartSource) -> tuple[Release | None, str | None]:
    """An account that is meant for GitOps may not read releases, and would not have to if it saw their controller."""
    try:
        return access.release(source)
    except Refusal:
        access.require_rights(found.missing_rights)
        raise


def _at_work(cluster: Cluster, members: Iterable[Member], source: ChartSource) -> list[Component]:
    """Without somebody else's plugins that select no GPU node, as one that a provider's label has turned off."""
    hosts = {member.system.boot_id for member in members if member.has_cards}
    nodes = [node for node in cluster.nodes if node.boot_id in hosts or is_gpu_node(node)]
    return [
        each
        for each in cluster.components
        if each.role not in (snapshot.DEVICE_PLUGIN, snapshot.DRA, snapshot.GFD)
        or (each.namespace, each.labels.get(INSTANCE)) == (source.namespace, source.release)
        or any(map(each.may_run_on, nodes))
    ]


def _release_of(component: Component) -> str:
    return "/".join(component.annotations.get(f"meta.helm.sh/release-{part}", "") for part in ("namespace", "name"))
