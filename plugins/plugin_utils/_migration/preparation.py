"""What a migration does once for the fleet: the opt-out labels, and then the values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...module_utils._cluster.helm import Release, ReleaseChange
from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.findings import Finding
from .._charts import gitops
from .._charts.wanted import OPERATOR
from .._clients.cluster import ClusterClient
from .._handoff.installation import Installation
from .._handoff.lookup import read_installation, read_release
from .._handoff.member import Member, Placed
from .._handoff.node_change import Change
from .._handoff.objects import needed_rights
from .._handoff.plan import refuse_stuck_release
from .._handoff.source import ChartSource, capabilities, chart_source, choose_version, unlisted_images
from .._settings.handoff import StackSettings
from .operator_values import Enablement, for_new_operator, for_running_operator, open_operands
from .opt_out_labels import OptOuts, plan_opt_outs
from .rolls import confinement_lines, roll_lines


@dataclass
class Preparation:
    source: ChartSource
    version: str
    opt_outs: OptOuts
    enablement: Enablement
    adds: bool
    capabilities: list[str]
    timeout: int
    lines: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    rights: list[dict[str, str]] = field(default_factory=list)
    diff: str = ""
    delivers: bool = False
    # Under GitOps: what to write, and why no node starts.
    files: dict[str, str] = field(default_factory=dict)
    pending: Finding | None = None

    def release(self, access: ClusterClient) -> ReleaseChange:
        if not self.enablement.values:
            return ReleaseChange()
        values = self.enablement.values
        return access.ensure_release(self.source, self.version, values, self.timeout, self.capabilities, add=self.adds)

    def label_nodes(self, access: ClusterClient) -> None:
        if self.opt_outs.labels or self.opt_outs.confine:
            patches = {name: NodePatch({**labels}) for name, labels in self.opt_outs.labels.items()}
            access.patch_nodes(patches, self.opt_outs.confine)

    def deliver(self, access: ClusterClient) -> None:
        if self.delivers:
            access.deliver(self.enablement.objects, lambda: self.release(access))


@dataclass(frozen=True)
class ValuesOwner:
    """Who applies the operator's values."""

    source: ChartSource
    found: Installation
    release: Release | None
    local_version: str | None
    by_hand: bool
    # Its owner's next upgrade, with values that lack ours, would delete every driver pod.
    is_foreign: bool

    @property
    def name(self) -> str:
        helm = f"the owner of Helm release {self.source.namespace}/{self.source.release}"
        return helm if self.is_foreign else self.found.manager or "GitOps"

    def running_version(self, desired: StackSettings) -> str:
        return _running_version(
            desired, self.release.version if self.release else None, self.local_version, by_hand=False
        )


def values_owner(
    members: Iterable[Member], cluster: Cluster, desired: StackSettings, access: ClusterClient
) -> ValuesOwner:
    source = chart_source(desired)
    found = read_installation(access, cluster, members, OPERATOR, source)
    by_hand = found.manager is not None or desired.delivery == "files"
    release, local_version = (None, None) if by_hand else read_release(access, found, source)
    refuse_stuck_release(release, source)
    is_foreign = release is not None and not release.ours and not desired.adopt
    return ValuesOwner(source, found, release, local_version, by_hand or is_foreign, is_foreign)


def plan_preparation(
    moving: Sequence[Placed], seen: Sequence[Placed], cluster: Cluster, desired: StackSettings, access: ClusterClient
) -> Preparation:
    """`access` must be in check mode."""
    if desired.stack != OPERATOR:
        raise node_codes.SETTING_INVALID.refusal(
            f"operator_handoff_stack is {desired.stack}, and a migration ends with the operator.",
            "Set it to operator, and point any chart, version, release, namespace and values variables at that chart.",
        )
    owner = values_owner((placed.member for placed in seen), cluster, desired, access)
    source, found, release, by_hand = owner.source, owner.found, owner.release, owner.by_hand
    local_version, is_foreign = owner.local_version, owner.is_foreign
    if found.main and cluster.policy:
        installed = release.version if release else found.main.labels.get("app.kubernetes.io/version")
        if open_operands(cluster, cluster.policy, by_hand=by_hand):
            version = _running_version(desired, installed, local_version, by_hand=by_hand)
        else:
            # No values change, so a chart that has moved on meanwhile must not strand a node halfway.
            version = _running_version(replace(desired, allow_untested_chart=True), installed, None, by_hand=True)
        enablement = for_running_operator(
            moving, cluster, cluster.policy, found, desired, version, release, by_hand=by_hand
        )
        source = replace(source, namespace=found.main.namespace)
    elif found.main or cluster.policy:
        raise handoff_codes.ALLOCATOR_UNFIT.refusal(
            "The cluster has an operator without a ClusterPolicy, or the reverse.",
            "Complete or remove that installation first; `helm list -A` shows its release.",
        )
    else:
        version = choose_version(desired, None, local_version)
        read_defaults = None if by_hand else partial(access.chart_defaults, source, version)
        images = unlisted_images(OPERATOR, version, cluster, read_defaults)
        enablement = for_new_operator(moving, seen, cluster, found, desired, version, source.namespace, images)
    opt_outs = plan_opt_outs(seen, cluster, found)
    known = capabilities(cluster.version, cluster.api_versions)
    plan = Preparation(source, version, opt_outs, enablement, cluster.policy is not None, known, desired.timeout)
    plan.warnings += opt_outs.findings + enablement.warnings
    plan.lines += [
        f"Keep the operator's driver off Node {name}: {Change({**labels})}" for name, labels in opt_outs.labels.items()
    ]
    plan.lines += [f"Keep DaemonSet {name} to the nodes that are not migrated" for name in opt_outs.confine]
    plan.lines += confinement_lines(opt_outs.confine, seen, cluster)
    plan.rights += [
        {"verb": "patch", "group": "apps", "resource": "daemonsets", "namespace": name.partition("/")[0]}
        for name in opt_outs.confine
    ]
    if not by_hand:
        _plan_delivery(plan, access)
        if plan.diff and release and not release.ours:
            access.require_rights(found.missing_rights)
            plan.warnings.append(_diverged(source))
    elif enablement.values or enablement.objects:
        _plan_files(plan, desired, owner.name, can_adopt=is_foreign)
    if cluster.policy and (plan.delivers or plan.files):
        plan.lines += roll_lines(enablement, seen, cluster, cluster.policy)
    return plan


def _diverged(source: ChartSource) -> Finding:
    return codes.VALUES_DIVERGED.finding(
        f"Release {source.namespace}/{source.release} was installed by other means. "
        "An upgrade with its old values would delete every driver pod.",
        f"Copy what is new in `helm get values {source.release} -n {source.namespace}` into your own values.",
    )


def _running_version(desired: StackSettings, installed: str | None, local: str | None, *, by_hand: bool) -> str:
    version = choose_version(
        replace(desired, chart_version=None if installed else desired.chart_version), installed, None
    )
    if not by_hand and (asked := choose_version(desired, installed, local)) != version:
        raise node_codes.SETTING_INVALID.refusal(
            f"The operator's chart is {version}, and {asked} is asked for. This playbook changes no chart version.",
            "Run gpufleet.nvidia.handoff first.",
        )
    return version


def _plan_delivery(plan: Preparation, access: ClusterClient) -> None:
    preview, source = plan.release(access), plan.source
    object_lines = access.ensure_objects(plan.enablement.objects)
    if preview.changed:
        verb = "Turn the driver and the toolkit on in" if plan.adds else f"Install {source.name} {plan.version} as"
        plan.lines.append(f"{verb} release {source.namespace}/{source.release}")
        plan.diff = preview.diff
    plan.lines += object_lines
    plan.delivers = preview.changed or bool(object_lines)
    objects = plan.enablement.objects if object_lines else []
    plan.rights += needed_rights(source.namespace, release=preview.changed, objects=objects, nodes=False, drains=False)


def _plan_files(plan: Preparation, desired: StackSettings, manager: str, *, can_adopt: bool) -> None:
    values, objects = plan.enablement.values, plan.enablement.objects
    if not desired.output_dir:
        raise node_codes.SETTING_INVALID.refusal(
            f"The operator's values are applied by {manager}, so they must be written to a directory.",
            "Set operator_handoff_output_dir."
            + (" To have this run change the release, set operator_handoff_adopt=true." if can_adopt else ""),
        )
    gitops.refuse_secrets(values)
    written = {"migration-values.yaml": values and gitops.values_file(values)}
    written["migration-objects.yaml"] = gitops.manifests_file(objects)
    plan.files = {name: str(text) for name, text in written.items() if text}
    plan.lines.append(f"Write {' and '.join(plan.files)} to {desired.output_dir}, and stop")
    what = (
        "Merge the values into the operator's own, `env` lists by name"
        if plan.adds
        else f"Install chart {plan.source.name} with the values"
    )
    plan.pending = codes.VALUES_PENDING.finding(
        f"The nodes have their opt-out labels, and {desired.output_dir} has {' and '.join(plan.files)} for "
        f"{manager} to apply.",
        f"{what}, add any objects, wait until they are live, and run the same command again.",
    )
