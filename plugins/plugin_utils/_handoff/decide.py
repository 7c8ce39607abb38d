"""From the nodes and the cluster to what the chart is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...module_utils._cluster import snapshot, workloads
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes.charts import ALERTS_WITHOUT_DATA
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.value_tree import get
from .._charts.catalogue import numbers
from .._charts.copied_defaults import without_copied_defaults
from .._charts.mig import Layout
from .._charts.plugin_configs import plugin_configs
from .._charts.render import render
from .._charts.wanted import OPERATOR, Rendered, Sharing, Wanted
from .._extras.alerts import METRICS_CSV
from .._settings.handoff import StackSettings
from . import isolation, layers, partitions
from .installation import Installation, refuse_doubling
from .labels import SHARING, is_for_vms, is_gpu_node, sharing_of
from .member import Member, Placed, hosts_of, place
from .running_driver import refuse_several_versions, versions_to_keep
from .runtimes import kubelet_root
from .tolerations import controller_tolerations, scheduling_warnings, stack_tolerations, tolerations_of


@dataclass(frozen=True)
class Decision:
    fleet: list[Placed]
    wanted: Wanted
    rendered: Rendered
    layouts: dict[str, Layout]
    findings: list[Finding]


def for_host(host: str, finding: Finding) -> Finding:
    return replace(finding, message=f"{host}: {finding.message}")


def decide(
    members: Mapping[str, Member],
    cluster: Cluster,
    found: Installation,
    desired: StackSettings,
    version: str,
    namespace: str,
    chart_images: Mapping[str, str],
    *,
    keeps_toolkit_open: bool = False,
) -> Decision:
    fleet, unplaced = place(members, cluster)
    findings = [for_host(host, finding) for host, finding in unplaced.items()]
    if not fleet or any(finding.severity == "error" for finding in findings):
        raise Refusal(*findings)
    _refuse_differing_settings(fleet)
    refuse_doubling(found)
    for placed in (each for each in fleet if each.member.runs_containers):
        if mismatch := layers.class_mismatch(placed.member, cluster):
            raise Refusal(for_host(placed.host, mismatch))
    given, desired = (
        desired.values,
        replace(desired, values=without_copied_defaults(desired.stack, numbers(version), desired.values)),
    )
    sandbox = _needs_sandbox(fleet, cluster, desired)
    fleet = [_with_kept_workload(placed, cluster) for placed in fleet]
    unread = _unread(fleet, cluster)
    allocator = layers.choose_allocator(fleet, cluster, found, desired, version)
    layouts = partitions.resolve_layouts(fleet, desired, allocator)
    kept = partitions.layouts_to_keep(unread, desired, allocator)
    profiles = {**partitions.profiles_by_host(fleet, layouts), **partitions.profiles_by_node(unread)}
    stays_open = isolation.operators_obstacle(fleet, unread, cluster, desired)
    wanted = Wanted(
        stack=desired.stack,
        chart_version=version,
        namespace=namespace,
        allocator=allocator,
        driver=layers.operator_driver(fleet, cluster, desired),
        toolkit=layers.operator_toolkit(fleet, desired, allocator),
        nfd=not found.foreign(snapshot.NFD),
        gfd=not found.foreign(snapshot.GFD),
        mig_strategy=partitions.choose_strategy(
            profiles, partitions.partly_partitioned(fleet, layouts), cluster, desired
        ),
        mig_layouts={layout.name: layout.profiles for layout in (*layouts.values(), *kept) if not layout.built_in},
        mig_profiles=tuple(sorted({name for names in profiles.values() for name in names})),
        mig_cards=partitions.cards_in_use(fleet, unread),
        sharing=_sharing(fleet, cluster, desired),
        plugin_labels=_plugin_labels(fleet, unread, cluster),
        mig_labels=partitions.labelled_layouts(fleet, layouts, unread),
        sandbox=sandbox,
        containers=_has_containers(fleet, unread, cluster),
        tolerations=tolerations_of(desired),
        controller_tolerations=controller_tolerations(fleet, cluster, desired),
        kubelet_root=kubelet_root(fleet, allocator),
        device_list_strategy=desired.device_list_strategy,
        default_list_strategy=isolation.list_strategy(fleet, unread, cluster, desired),
        strict_toolkit=stays_open is None and not keeps_toolkit_open,
        strict_hosts=tuple(placed.host for placed in fleet if placed.member.strict_devices),
        registry=desired.registry,
        pull_secrets=desired.pull_secrets,
        digests=desired.digests,
        metrics_csv=METRICS_CSV if desired.alerts and desired.stack == OPERATOR else None,
        monitor_labels=desired.alert_labels,
        user_values=given,
        chart_images=chart_images,
    )
    if wanted.driver:
        refuse_several_versions(versions_to_keep(fleet, cluster, desired))
    partitions.refuse_orphaned_layouts(fleet, wanted, desired)
    rendered = render(wanted)
    _refuse_lost_vms(unread, cluster, rendered)
    findings += [*rendered.warnings, *_unfed_alerts(desired, rendered)]
    if rendered.needs_variable and any(
        each.member.runs_containers and not each.member.strict_devices for each in fleet
    ):
        findings.append(isolation.kept_open(rendered.needs_variable))
    elif stays_open and wanted.toolkit:
        findings.append(stays_open)
    needs_cdi = rendered.runtime_class is None
    tolerations = stack_tolerations(wanted, rendered.values)
    for placed in fleet:
        warnings = layers.node_warnings(placed, allocator, needs_cdi=needs_cdi) + scheduling_warnings(
            placed, found, desired, tolerations
        )
        findings += [for_host(placed.host, warning) for warning in warnings]
    _refuse_live_conversion(cluster, rendered, version)
    return Decision(fleet, wanted, rendered, layouts, findings)


def _unfed_alerts(desired: StackSettings, rendered: Rendered) -> list[Finding]:
    if not desired.alerts or (desired.stack == OPERATOR and get(rendered.values, "dcgmExporter.enabled", True)):
        return []
    cause = (
        "Your values turn dcgmExporter off" if desired.stack == OPERATOR else f"Stack {desired.stack} has no exporter"
    )
    return [
        ALERTS_WITHOUT_DATA.finding(
            f"{cause}, so the alerts about GPUs get no data from this release.",
            "Have Prometheus scrape a dcgm-exporter of your own, or use the operator's.",
        )
    ]


def _refuse_live_conversion(cluster: Cluster, rendered: Rendered, version: str) -> None:
    converts = cluster.policy and cluster.policy.driver and not cluster.policy.driver_objects
    if (
        converts
        and any(item["kind"] == "NVIDIADriver" for item in rendered.objects)
        and not layers.is_at_least(version, "26.7")
    ):
        raise codes.ALLOCATOR_UNFIT.refusal(
            f"The nodes' systems differ, which needs NVIDIADriver objects, and operator {version} cannot "
            "move running drivers to them.",
            "Upgrade to 26.7 before adding nodes with another system.",
        )


def _unread(fleet: list[Placed], cluster: Cluster) -> list[KubeNode]:
    read = {placed.node.name for placed in fleet}
    return [node for node in cluster.nodes if node.name not in read]


def _with_kept_workload(placed: Placed, cluster: Cluster) -> Placed:
    """Without the variable, a node stays with its VMs. Its cards on vfio are then not somebody else's."""
    member = placed.member
    if member.workload or member.device_ids or not is_for_vms(cluster, placed.node):
        return placed
    return replace(
        placed, member=replace(member, workload=workloads.workload_of(placed.node.labels, cluster.default_workload))
    )


def _needs_sandbox(fleet: list[Placed], cluster: Cluster, desired: StackSettings) -> bool:
    """With it off, the operator takes every Node for a container node, and unbinds the GPUs of running VMs."""
    in_use = any(is_for_vms(cluster, node) for node in cluster.nodes)
    is_users = get(desired.values, "sandboxWorkloads.enabled")
    return (in_use and not is_users) or any(placed.member.workload == "vm-passthrough" for placed in fleet)


def _has_containers(fleet: list[Placed], unread: list[KubeNode], cluster: Cluster) -> bool:
    members = (placed.member for placed in fleet)
    return any(each.runs_containers or each.workload == workloads.CONTAINER for each in members) or any(
        is_gpu_node(node) and not is_for_vms(cluster, node) for node in unread
    )


def _refuse_lost_vms(unread: list[KubeNode], cluster: Cluster, rendered: Rendered) -> None:
    """A Node of the run that is for VMs only by default gets the label before the values change."""
    default = workloads.default_workload(rendered.values)
    for node in filter(is_gpu_node, unread):
        if is_for_vms(cluster, node) and workloads.workload_of(node.labels, default) == workloads.CONTAINER:
            raise codes.FLEET_INCOMPLETE.refusal(
                f"The values would take the GPUs of Node {node.name}, which this run has not read, from its VMs.",
                f"Run on all GPU hosts at once, or label that Node {workloads.LABEL}={cluster.default_workload}.",
            )


def _sharing(fleet: list[Placed], cluster: Cluster, desired: StackSettings) -> tuple[Sharing, ...]:
    """A config stays for as long as a Node's label names it, unless it is one of the user's."""
    own = plugin_configs(desired.stack, desired.values)
    labelled = (each for each in map(sharing_of, cluster.nodes) if each and not own.is_external)
    requested = filter(None, (placed.member.sharing for placed in fleet))
    kept = (each for each in labelled if each.name not in own.texts)
    return tuple(sorted({*requested, *kept}, key=lambda each: each.name))


def _plugin_labels(fleet: list[Placed], unread: list[KubeNode], cluster: Cluster) -> dict[str, str]:
    nodes = [*filter(is_gpu_node, unread), *(placed.node for placed in fleet if not placed.member.sharing)]
    return {
        node.labels[SHARING]: node.name for node in nodes if node.labels.get(SHARING) and not is_for_vms(cluster, node)
    }


def _refuse_differing_settings(fleet: list[Placed]) -> None:
    first = fleet[0]
    for name, digest in first.member.stack_settings.items():
        if others := [placed for placed in fleet if placed.member.stack_settings[name] != digest]:
            raise codes.SETTINGS_DIFFER.refusal(
                f"operator_handoff_{name} is not the same on {first.host} and on {hosts_of(others)}.",
                "It holds for the whole cluster, so set it for all GPU hosts.",
            )
