"""The plan of a handoff, which check mode and real runs share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from typing import Any

from ...module_utils._cluster import marks
from ...module_utils._cluster.helm import Release, ReleaseChange
from ...module_utils._cluster.setting_digests import setting_digests
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes.charts import VALUES_OVERRIDDEN
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED, VALUES_PENDING
from ...module_utils._common.findings import Finding, Refusal
from .._charts.catalogue import check_upgrade
from .._charts.wanted import DEVICE_PLUGIN
from .._clients.cluster import ClusterClient
from .._extras.admission import rejections
from .._reports.tables import abridge
from .._settings.handoff import StackSettings, VerifySettings
from . import arrival, cdi_hook, labels
from .decide import Decision, decide
from .files import image_list, left_out, output_files
from .image_list import stack_images
from .installation import Installation
from .lookup import read_installation, read_release
from .member import Member, hosts_of
from .node_change import opt_out, wanted_sharing
from .node_plan import NodePlan, NodeWork
from .objects import LEASE_RIGHTS, Object, exempt_namespaces, needed_rights, wanted_objects
from .pulling import Image, pull_faults
from .reach import check_reach, check_reach_of_files, unknown_nodes, unread_gpu_nodes
from .roll_plan import RollPlan, as_warnings
from .roll_watch import Watch
from .source import ChartSource, capabilities, chart_source, choose_version, unlisted_images
from .standalone_rolls import release_rolls
from .trial import verify_images
from .values_fit import check_fit
from .waiting import Waiter


@dataclass(frozen=True)
class Request:
    members: Mapping[str, Member]
    # Hosts of the play that could not be read.
    failed: Sequence[str]
    desired: StackSettings
    # The command that repeats the run with one more variable set to true.
    command_with: Callable[[str], str]
    verify: VerifySettings = field(default_factory=VerifySettings)
    # What this run's first plan has decided, which its later ones must not overturn.
    keeps_toolkit_open: bool = False


@dataclass
class Plan:
    """Safe to show but for `files`: the values, which may hold a proxy's password, are nowhere else in it."""

    lines: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # By Node.
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    deliver: bool = False
    release_diff: str = ""
    # Whether all of it waits: for the permission to disrupt nodes, or as files for the finding with this code.
    held_back: bool = False
    pending_for: str | None = None
    # The hosts that it then has work for.
    pending: list[str] = field(default_factory=list)
    # The operator's work to follow after the delivery.
    watch: Watch = field(default_factory=Watch)
    # Opted-out Nodes that the operator must adopt before the next round.
    adoptions: list[str] = field(default_factory=list)
    # By host.
    node_work: dict[str, NodeWork] = field(default_factory=dict)
    # Hosts, as in NodePlan. `isolating` has the Node of each that is to be closed, at once or drained.
    mounting: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)
    isolating: dict[str, str] = field(default_factory=dict)
    toolkit_stays_open: bool = False
    # Whether a Node leaves a sharing config or its VMs, whose settings may then go from the values.
    retires_settings: bool = False
    files: dict[str, str] = field(default_factory=dict)
    obsolete_files: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    output_dir: str | None = None


@dataclass(frozen=True)
class Delivery:
    source: ChartSource
    decision: Decision
    objects: list[Object]
    unwanted: list[Object]
    capabilities: list[str]
    timeout: int
    is_installed: bool
    hook: cdi_hook.Hook | None
    cluster: Cluster
    # By Node, what it must be able to pull.
    images: Mapping[str, Image] = field(default_factory=dict)

    def release(self, access: ClusterClient) -> ReleaseChange:
        wanted, values = self.decision.wanted, self.decision.rendered.values
        return access.ensure_release(self.source, wanted.chart_version, values, self.timeout, self.capabilities)

    def carry_out(self, access: ClusterClient, waiter: Waiter) -> bool:
        def release() -> ReleaseChange:
            if self.hook:
                cdi_hook.await_hook(self.hook, self.cluster, waiter)
            return self.release(access)

        return access.deliver(self.objects, release, self.unwanted)

    def refuse_unpullable(self, access: ClusterClient, verify: VerifySettings, *, is_delivered: bool = False) -> None:
        """Pull secrets lie in the operator's namespace, which before the first delivery may not exist.

        The images are then tried after that delivery, while the operator is still kept off their nodes.
        """
        lacks_secrets = not self.is_installed and any(image.pull_secrets for image in self.images.values())
        if lacks_secrets != is_delivered or not self.images:
            return
        namespace = self.source.namespace if self.is_installed or is_delivered else verify.verify_namespace
        access.require_rights(
            [{"verb": verb, "resource": "pods", "namespace": namespace} for verb in ("create", "delete")]
        )
        timeout = max(verify.verify_timeout, verify.verify_pod_timeout)
        if faults := pull_faults(self.images, access, namespace, timeout):
            raise Refusal(*list(faults.values())[:10])


def plan_handoff(request: Request, access: ClusterClient) -> tuple[Plan, Delivery | None]:
    """`access` must be in check mode."""
    desired, source, cluster = request.desired, chart_source(request.desired), access.cluster().indexed()
    _refuse_unfinished_migration(cluster)
    found = read_installation(access, cluster, request.members.values(), desired.stack, source)
    if desired.delivery == "files":
        return _plan_gitops(request, cluster, found, access), None
    if found.manager:
        subject = found.main or f"Release {source.namespace}/{source.release}"
        message = f"{subject} is run by {found.manager}, so nothing is installed or changed."
        remedy = "Use operator_handoff_delivery=files to get its values. For a Helm release, name it and its namespace."
        return Plan(findings=[codes.MANAGED_ELSEWHERE.finding(message, remedy)]), None
    release, local_version = read_release(access, found, source)
    if release and not release.ours:
        access.require_rights(found.missing_rights)
    _refuse_release(release, source, desired)
    version = choose_version(desired, release.version if release else None, local_version)
    chart_defaults = cache(partial(access.chart_defaults, source, version))
    images = unlisted_images(desired.stack, version, cluster, chart_defaults)
    decision = decide(
        request.members,
        cluster,
        found,
        desired,
        version,
        source.namespace,
        images,
        keeps_toolkit_open=request.keeps_toolkit_open,
    )
    plan = _new_plan(decision, request, cluster, access)
    plan.toolkit_stays_open = not decision.wanted.strict_toolkit
    plan.findings += check_upgrade(desired.stack, release.version, version, decision.rendered.values) if release else []
    plan.findings += _lost_by_adoption(release, decision) if release and not release.ours else []
    if errors := [finding for finding in plan.findings if finding.severity == "error"]:
        raise Refusal(*errors)
    plan.findings += _rejections(decision, desired, access)
    hook = cdi_hook.handoff_hook(decision, cluster)
    delivery = Delivery(
        source,
        decision,
        *_objects(decision, cluster, desired, hook),
        capabilities(cluster.version, cluster.api_versions),
        desired.timeout,
        is_installed=release is not None,
        hook=hook,
        cluster=cluster,
    )
    preview = delivery.release(access)
    object_lines = access.ensure_objects(delivery.objects, delivery.unwanted)
    if preview.changed:
        plan.findings += check_reach(
            request.members, request.failed, cluster, decision.wanted, allow_partial=desired.allow_partial
        )
        plan.lines.append(
            f"{'Upgrade' if release else 'Install'} {source.name} {version} as {source.namespace}/{source.release}"
        )
        plan.release_diff = preview.diff
    plan.lines += object_lines
    plan.deliver = bool(plan.lines)
    changing = [item for item in delivery.objects if f"Apply {item['kind']} {item['metadata']['name']}" in object_lines]
    reconfigures = preview.changed or any(item["kind"] == "NVIDIADriver" for item in changing)
    standalone = []
    if desired.stack == DEVICE_PLUGIN and release and preview.changed:
        standalone = release_rolls(decision, cluster, release.version, preview.changed_keys)
    rolls = RollPlan(decision, cluster, chart_defaults, changes=reconfigures, standalone=standalone)
    _plan_rolls(plan, rolls, request, access)
    if plan.held_back:
        return plan, None
    _plan_nodes(plan, decision, cluster, request, released=not preview.changed)
    _opt_out_unknown_nodes(plan, unknown_nodes(request.members, cluster, decision.wanted), cluster)
    access.require_rights(
        needed_rights(
            source.namespace,
            release=preview.changed,
            objects=changing,
            nodes=bool(plan.changes or plan.watch.retries),
            drains=any(work.drain for work in plan.node_work.values()),
        )
        + (LEASE_RIGHTS if plan.node_work or plan.deliver else [])
    )
    return plan, replace(delivery, images=rolls.images())


def _opt_out_unknown_nodes(plan: Plan, names: Sequence[str], cluster: Cluster) -> None:
    unknown = set(names)
    plan.changes.update({node.name: asdict(opt_out(node)) for node in cluster.nodes if node.name in unknown})
    plan.lines += [f"Keep the operator off Node {abridge(names)}, which this run has not read"] if names else []


def _plan_rolls(plan: Plan, rolls: RollPlan, request: Request, access: ClusterClient) -> None:
    """Labels and taints wait with the release, since its pods may not yet tolerate or understand them."""
    plan.lines += rolls.lines()
    plan.findings += rolls.warnings()
    blockers = rolls.blockers(access)
    if not rolls.is_permitted:
        plan.lines.insert(0, "Not done without gpufleet_allow_restart:")
        plan.findings += [rolls.held_back(request.command_with), *as_warnings(blockers)]
        plan.held_back, plan.deliver = True, False
    elif blockers:
        raise Refusal(*blockers)
    else:
        plan.watch = rolls.watch()


def _objects(
    decision: Decision, cluster: Cluster, desired: StackSettings, hook: cdi_hook.Hook | None
) -> tuple[list[Object], list[Object]]:
    wanted, unwanted = wanted_objects(decision, cluster, desired)
    if hook:
        return [*wanted, cdi_hook.daemon_set(hook)], unwanted
    return wanted, unwanted + ([cdi_hook.identity(decision.wanted.namespace)] if cdi_hook.is_deployed(cluster) else [])


def _new_plan(decision: Decision, request: Request, cluster: Cluster, access: ClusterClient) -> Plan:
    desired = request.desired
    of_stack, warnings = stack_images(decision, chart_source(desired), access)
    images = sorted({*of_stack, *verify_images(desired, request.verify)})
    return Plan(
        findings=[*decision.findings, *check_fit(decision, cluster), *warnings],
        images=[pulled for __, pulled in images],
        files={"images.txt": image_list(images)} if desired.output_dir else {},
        output_dir=desired.output_dir,
    )


def plan_files(request: Request, cluster: Cluster, found: Installation, access: ClusterClient) -> tuple[Plan, Decision]:
    """The files alone. `access` is only asked for the chart, so `render` shares this."""
    desired, source = request.desired, chart_source(request.desired)
    if not desired.output_dir:
        raise node_codes.SETTING_INVALID.refusal(
            "Delivery as files needs a directory.", "Set operator_handoff_output_dir."
        )
    running = found.main.labels.get("helm.sh/chart", "").removeprefix(f"{source.name}-") if found.main else ""
    version = choose_version(desired, running, None)
    namespace = desired.namespace or (found.main.namespace if found.main else source.namespace)
    images = unlisted_images(desired.stack, version, cluster, None)
    decision = decide(request.members, cluster, found, desired, version, namespace, images)
    plan = _new_plan(decision, request, cluster, access)
    objects = _objects(decision, cluster, desired, cdi_hook.handoff_hook(decision, cluster))[0]
    unread = unread_gpu_nodes(request.members, cluster)
    files = output_files(decision, objects, replace(source, namespace=namespace), desired, unread)
    plan.files.update({name: text for name, text in files.items() if text is not None})
    plan.obsolete_files = [name for name, text in files.items() if text is None]
    plan.findings += left_out(objects, desired)
    if restarted := [placed for placed in decision.fleet if labels.awaits_toolkit(placed, decision.wanted)]:
        message = f"Applying these values restarts the container runtime of {hosts_of(restarted)}, all at once."
        remedy = f"To go one by one, label them {labels.OPERANDS}=false first, and remove that from one at a time."
        plan.findings.append(node_codes.RESTART_PENDING.finding(message, remedy))
    return plan, decision


def _plan_gitops(request: Request, cluster: Cluster, found: Installation, access: ClusterClient) -> Plan:
    """The files, and the work on Nodes once the values are in the cluster."""
    plan, decision = plan_files(request, cluster, found, access)
    plan.findings += check_reach_of_files(
        request.members,
        request.failed,
        cluster,
        decision,
        is_installed=found.main is not None,
        allow_partial=request.desired.allow_partial,
    )
    plan.findings += RollPlan(decision, cluster, None, changes=True).warnings_for_files(access)
    plan.findings += _rejections(decision, request.desired, access)
    ready = replace(plan, lines=[], findings=list(plan.findings))
    _plan_nodes(ready, decision, cluster, request, released=True)
    if not (ready.lines and (obstacle := _obstacle(ready, decision, cluster, found, access))):
        return ready
    plan.lines, plan.findings = [f"Pending, with {obstacle.code}:", *ready.lines], [*ready.findings, obstacle]
    busy = {*ready.node_work, *ready.mounting, *ready.closing}
    plan.pending = [each.host for each in decision.fleet if each.host in busy or each.node.name in ready.changes]
    plan.held_back, plan.pending_for = True, obstacle.code
    return plan


def _obstacle(
    work: Plan, decision: Decision, cluster: Cluster, found: Installation, access: ClusterClient
) -> Finding | None:
    """An account that may only read still gets its files."""
    namespace = decision.wanted.namespace
    missing = list(arrival.missing_settings(decision, cluster, found.main)) if found.main else ["the chart"]
    if found.main and not missing:
        drains = any(each.drain for each in work.node_work.values())
        rights = needed_rights(
            namespace, release=False, objects=[], nodes=bool(work.changes or work.node_work), drains=drains
        )
        rights += LEASE_RIGHTS if work.node_work else []
        try:
            access.require_rights([*rights, {"verb": "get", "resource": "configmaps", "namespace": namespace}])
        except Refusal as refusal:
            if refusal.findings[0].code != codes.RIGHTS_MISSING.name:
                raise
            return as_warnings(refusal.findings)[0]
        missing = list(arrival.missing_configs(decision, found.main, partial(access.config_map, namespace)))
    if not missing:
        return None
    return VALUES_PENDING.finding(
        f"The work on Nodes waits for the values, of which the cluster lacks {abridge(missing)}.",
        f"Commit the files in {work.output_dir}, wait until they are applied, and run the same command again.",
    )


def _rejections(decision: Decision, desired: StackSettings, access: ClusterClient) -> list[Finding]:
    if not desired.admission_policy:
        return []
    return rejections(access.offenders(exempt_namespaces(decision.wanted.namespace, desired)), desired.admission_action)


def _refuse_unfinished_migration(cluster: Cluster) -> None:
    """Such a node is between two owners, and the values could turn off the driver that it is heading for."""
    if names := [node.name for node in cluster.nodes if marks.is_unfinished(node.annotations)]:
        raise MIGRATION_UNFINISHED.refusal(
            f"A migration, rollback or upgrade of Node {', '.join(names)} is not finished.",
            "Let it end, or run that playbook again.",
        )


def refuse_stuck_release(release: Release | None, source: ChartSource) -> None:
    name = f"{source.release} --namespace {source.namespace}"
    if release and release.status != "deployed":
        way_out = (
            f"helm rollback {source.release} {release.last_good} --namespace {source.namespace}"
            if release.last_good
            else f"helm uninstall {name}"
        )
        raise codes.RELEASE_STUCK.refusal(
            f"Release {source.namespace}/{source.release} is {release.status}; `helm history {name}` says why.",
            f"Make sure that no other job is working on it, run `{way_out}`, and run again.",
        )


def _refuse_release(release: Release | None, source: ChartSource, desired: StackSettings) -> None:
    refuse_stuck_release(release, source)
    name = f"{source.release} --namespace {source.namespace}"
    if release and not release.ours and not desired.adopt:
        raise codes.RELEASE_NOT_OURS.refusal(
            f"{source.namespace}/{source.release} was installed by other means, and its values would be replaced.",
            f"Carry what you need from `helm get values {name}` into operator_handoff_values, "
            "and set operator_handoff_adopt=true; --check --diff shows the difference.",
        )


def _lost_by_adoption(release: Release, decision: Decision) -> list[Finding]:
    kept = setting_digests(decision.rendered.values)
    lost = sorted(path for path, digest in release.settings.items() if kept.get(path) != digest)
    warning = VALUES_OVERRIDDEN.finding(
        f"Adopting the release drops or changes its {abridge(lost)}.",
        "Put what you need in operator_handoff_values; --check --diff shows all of it.",
    )
    return [warning] if lost else []


def _plan_nodes(plan: Plan, decision: Decision, cluster: Cluster, request: Request, *, released: bool) -> None:
    taints, scripted = request.desired.taints, request.desired.delivery == "files"
    nodes = NodePlan(decision, cluster, taints, request.command_with, released=released, scripted=scripted)
    plan.lines += nodes.lines
    plan.findings += nodes.findings
    plan.changes, plan.adoptions, plan.node_work = nodes.changes, nodes.adoptions, nodes.node_work
    plan.mounting, plan.closing = nodes.mounting, nodes.closing
    closed = {*nodes.closing, *(host for host, work in nodes.node_work.items() if work.closes)}
    plan.isolating = {placed.host: placed.node.name for placed in decision.fleet if placed.host in closed}
    plan.retires_settings = any(labels.WORKLOAD in work.change["labels"] for work in plan.node_work.values()) or any(
        labels.sharing_of(placed.node) and placed.node.labels[labels.SHARING] != wanted_sharing(placed)
        for placed in decision.fleet
    )
