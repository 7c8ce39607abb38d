"""The plan for the fleet, which check mode and real runs share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from ...module_utils._cluster import losses, marks
from ...module_utils._cluster.drain_check import DrainCheck
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._packages.installed import TOOLKIT_PACKAGES, is_driver_package
from .._clients.cluster import ClusterClient
from .._handoff import cdi_hook
from .._handoff.decide import for_host
from .._handoff.labels import is_for_vms
from .._handoff.member import Placed, place
from .._handoff.objects import LEASE_RIGHTS, needed_rights
from .._handoff.pulling import Image, pull_faults
from .._rollout.preflight import NO_DRAIN, Lineup, drain_lines, lacks_spare_members, spare_work
from .._rollout.queue import in_order
from .._settings.advisories import Advisories
from .._settings.handoff import StackSettings, VerifySettings
from .._settings.migration import MigrationSettings
from . import compute_domains, continuity, drain_needs, final_test, host_toolkits, image_check, node_checks
from .candidate import Candidate
from .driver_packages import Build, names_objects, package_findings
from .node_plan import NodePlan, plan_node_plan
from .preparation import Preparation, plan_preparation
from .record import MIGRATE, ROLLBACK
from .service import must_serve


@dataclass(frozen=True)
class Request:
    direction: str
    candidates: Mapping[str, Candidate]
    stack: StackSettings
    verify: VerifySettings
    desired: MigrationSettings
    # The command that repeats the run with more variables set to true.
    command_with: Callable[..., str]
    advisories: Advisories = field(default_factory=Advisories)


@dataclass
class Plan:
    """Safe to show: the values are not in it."""

    lines: list[str] = field(default_factory=list)
    # By host.
    node_plans: dict[str, NodePlan] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    # The pods that must finish.
    skipped_for: dict[str, list[str]] = field(default_factory=dict)
    refused: dict[str, list[Finding]] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)
    # The hosts that need the operator's driver turned on.
    moving: list[str] = field(default_factory=list)
    # Whether nodes with their own toolkit need the DaemonSet for the CDI hook, and whether it is to be applied.
    needs_hook: bool = False
    applies_hook: bool = False
    # The Nodes of which one must start a GPU pod before the first drain.
    witnesses: list[str] = field(default_factory=list)
    diff: str = ""


class Planner:
    def __init__(self, request: Request, looking: ClusterClient) -> None:
        self._request, self._looking = request, looking
        self.cluster: Cluster = looking.cluster().indexed()
        self.seen, unplaced = place({host: each.member for host, each in request.candidates.items()}, self.cluster)
        self._placed = {placed.host: placed for placed in self.seen}
        self.plan, self.lineup = Plan(), Lineup(nodes=self.cluster.nodes)
        self._drain_checks: dict[str, DrainCheck] = {}
        self._images: dict[str, Image] = {}
        for host, finding in unplaced.items():
            candidate = request.candidates[host]
            if candidate.selected and (candidate.stored or request.direction != ROLLBACK):
                self.plan.refused[host] = [replace(finding, severity="error")]
            else:
                self.plan.left_out[host] = "has no Node"

    def plan_node_plans(self, *, is_rechecked: bool = False) -> None:
        for placed in self.seen:
            self._judge(placed.host, partial(self._plan_node_plan, placed))
        node_plans, candidates = self.plan.node_plans, self._request.candidates
        all_settings = (self._request.stack, self._request.verify)
        needs = drain_needs.needs_of(self.seen, self.cluster, all_settings, migrates=self._request.direction == MIGRATE)
        self._drain_checks = self._looking.drain_checks(
            {
                node_plan.node: candidates[host].drain_rules
                for host, node_plan in node_plans.items()
                if "drain" in node_plan.steps
            },
            replace(needs, is_rechecked=is_rechecked),
        )
        self._spare_work()
        for host in list(node_plans):
            self._judge(host, partial(self._check_node_plan, host))

    def _spare_work(self) -> None:
        """A node that is already out of service is not left there: its drain says what it waits for."""
        leaving = {each.node: host for host, each in self.plan.node_plans.items() if each.leaves_service}
        for node, pods in spare_work({node: self._drain_checks.get(node, NO_DRAIN) for node in leaving}).items():
            self.plan.skipped_for[leaving[node]] = pods
            self.plan.warnings.append(for_host(leaving[node], losses.skip_finding(pods)))
            del self.plan.node_plans[leaving[node]]

    def drain_warnings(self, host: str) -> list[Finding]:
        return self._drain_checks.get(self._placed[host].node.name, NO_DRAIN).warnings

    def plan_fleet(self, pulling: ClusterClient | None) -> Plan:
        """Without `pulling`, no pod is started, and so no image is shown to exist."""
        node_checks.refuse_mixed_rollback(self._request.candidates)
        self.plan_node_plans()
        self.require_permission()
        for placed in self._moving():
            if self.plan.node_plans[placed.host].leaves_service:
                self._judge(
                    placed.host, partial(image_check.refuse_unfit_host, placed, self.cluster, self._request.stack)
                )
        moving = self._moving()
        preparation = self.preparation(moving)
        if self.plan.node_plans:
            self._looking.require_rights(self._rights(preparation))
        self._show_final_test(pulling)
        if preparation:
            self._show_replacement(preparation, pulling)
        if len(self._moving()) < len(moving):
            preparation = self.preparation(self._moving())
        self.plan.moving = [placed.host for placed in self._moving()]
        for host, node_plan in self.plan.node_plans.items():
            limit, drain_check = (
                self._request.candidates[host].max_unavailable,
                self._drain_checks.get(node_plan.node, NO_DRAIN),
            )
            self.lineup.add(host, self._placed[host].node, drain_check, limit, resumed=node_plan.resumed)
        self._plan_hook(preparation)
        if preparation and any(self.plan.node_plans[host].leaves_service for host in self.plan.moving):
            leaving = [node_plan.node for node_plan in self.plan.node_plans.values()]
            self.plan.witnesses = host_toolkits.witnesses(self.cluster, preparation, leaving)
        self._describe(preparation, pulled=pulling is not None)
        return self.plan

    def preparation(self, moving: Sequence[Placed]) -> Preparation | None:
        return plan_preparation(moving, self.seen, self.cluster, self._request.stack, self._looking) if moving else None

    def _plan_hook(self, preparation: Preparation | None) -> None:
        """Also with no node left to migrate, which repairs a fleet that lacks the hook."""
        plan = self.plan
        if not plan.node_plans and (plan.refused or self._request.direction != MIGRATE):
            return
        hook = host_toolkits.plan_hook(self.cluster, self.seen, preparation, plan.node_plans.values())
        objects = [cdi_hook.daemon_set(hook)] if hook else []
        plan.needs_hook, plan.applies_hook = bool(hook), bool(objects and self._looking.ensure_objects(objects))
        if hook and plan.applies_hook:
            self._looking.require_rights(cdi_hook.rights(hook))
            plan.lines.append(f"Apply DaemonSet {cdi_hook.NAME}: nodes with their own toolkit need {hook.path}")

    def _judge(self, host: str, check: Callable[[], object]) -> None:
        try:
            check()
        except Refusal as refusal:
            self._refuse(host, refusal.findings)

    def _refuse(self, host: str, findings: Sequence[Finding]) -> None:
        self.plan.refused[host] = list(findings)
        self.plan.node_plans.pop(host, None)

    def _plan_node_plan(self, placed: Placed) -> None:
        candidate = self._request.candidates[placed.host]
        planned: NodePlan | str = "not selected"
        if candidate.selected or marks.step_of(placed.node.annotations) == "settle":
            planned = plan_node_plan(self._request.direction, candidate, placed.node, self.cluster)
        if isinstance(planned, str):
            self.plan.left_out[placed.host] = planned
        else:
            self.plan.node_plans[placed.host] = planned

    def _check_node_plan(self, host: str) -> None:
        node_plan, node = self.plan.node_plans[host], self._placed[host].node
        drain_check = self._drain_checks.get(node.name, NO_DRAIN)
        if found := node_checks.blockers(node_plan, self._request.candidates[host], node, self.cluster, drain_check):
            raise Refusal(*found)
        if node_plan.leaves_service:
            idle = set(map(str, compute_domains.losing_driver(node_plan, self.cluster, node)))
            awaited = [name for name in drain_check.daemon_sets if name not in idle]
            self.plan.node_plans[host] = replace(node_plan, record=replace(node_plan.record, daemon_sets=awaited))

    def require_permission(self) -> None:
        """An upgrade leaves the runtime's config alone, so its only restart is the reboot."""
        missing = {}
        for host, node_plan in self.plan.node_plans.items():
            candidate = self._request.candidates[host]
            if "reboot" in node_plan.steps and not candidate.allow_reboot:
                missing["gpufleet_allow_reboot"] = "reboots each node"
            if "reboot" in node_plan.steps and not (candidate.member.allow_restart or node_plan.record.target):
                missing["gpufleet_allow_restart"] = "restarts each node's container runtime"
        if missing:
            raise codes.PERMISSION_MISSING.refusal(
                f"Nothing is changed: this run {' and '.join(missing.values())}, which is not permitted.",
                f"Run: {self._request.command_with(*missing)}",
            )

    def _moving(self) -> list[Placed]:
        return [
            self._placed[host]
            for host, node_plan in self.plan.node_plans.items()
            if node_plan.record.direction == MIGRATE and "verify" in node_plan.steps and not node_plan.is_undo
        ]

    def _rights(self, preparation: Preparation | None) -> list[dict[str, str]]:
        namespaces = {
            self._request.verify.verify_namespace,
            *([self._pull_namespace(preparation)] if preparation else []),
        }
        return [
            *needed_rights("", release=False, objects=[], nodes=True, drains=True),
            *LEASE_RIGHTS,
            *(
                {"verb": verb, "resource": "pods", "namespace": each}
                for each in sorted(namespaces)
                for verb in ("create", "delete")
            ),
            *(preparation.rights if preparation else ()),
        ]

    def _pull_namespace(self, preparation: Preparation) -> str:
        """Pull secrets and the driver's ConfigMaps lie in the operator's namespace, which else may not exist yet."""
        setup, driver = preparation.enablement.setup, preparation.enablement.values.get("driver", {})
        exists = self.cluster.policy or setup.driver.pull_secrets or names_objects(driver)
        return preparation.source.namespace if exists else self._request.verify.verify_namespace

    def _show_final_test(self, pulling: ClusterClient | None) -> None:
        request = self._request
        nodes = {
            host: self._placed[host].node
            for host, node_plan in self.plan.node_plans.items()
            if node_plan.leaves_service
            and must_serve(node_plan)
            and not is_for_vms(self.cluster, self._placed[host].node)
        }
        accesses, all_settings = (self._looking, pulling), (request.stack, request.verify)
        found = final_test.blockers(
            nodes, self.cluster, accesses, all_settings, is_rollback=request.direction == ROLLBACK
        )
        for host, finding in found.items():
            self._refuse(host, [finding])

    def _show_replacement(self, preparation: Preparation, pulling: ClusterClient | None) -> None:
        request, moving = self._request, self._moving()

        enablement, home = preparation.enablement, preparation.source.namespace
        config_map = cache(partial(self._looking.config_map, home))

        def find_image(placed: Placed) -> None:
            candidate, all_settings = request.candidates[placed.host], (request.stack, request.desired)
            image = image_check.driver_image(
                placed, candidate, self.cluster, enablement, preparation.version, all_settings
            )
            # A node that is on its way was judged when it left.
            if self.plan.node_plans[placed.host].leaves_service:
                source = image_check.driver_origin(placed, self.cluster, enablement, preparation.version).source
                continuity.refuse_other_branch(placed.member.driver_version, source, request.stack)
                continuity.refuse_weaker_toolkit(candidate, enablement.setup.toolkit, request.stack, request.advisories)
                continuity.refuse_open_toolkit(candidate, enablement.values, self.cluster.policy)
                continuity.refuse_lost_options(candidate, source, home, config_map)
            self._images[placed.host] = image

        for placed in moving:
            if not self.plan.node_plans[placed.host].record.swapped:
                self._judge(placed.host, partial(find_image, placed))
        if pulling and self._images:
            namespace, timeout = (
                self._pull_namespace(preparation),
                max(request.verify.verify_timeout, request.verify.verify_pod_timeout),
            )
            for host, fault in pull_faults(self._images, pulling, namespace, timeout).items():
                self._refuse(host, [fault])
        self._show_packages(preparation, pulling)

    def _show_packages(self, preparation: Preparation, pulling: ClusterClient | None) -> None:
        request, namespaces = self._request, (self._pull_namespace(preparation), preparation.source.namespace)
        builds = {}
        for host in (each for each in self._images if each in self.plan.node_plans):
            origin = image_check.driver_origin(
                self._placed[host], self.cluster, preparation.enablement, preparation.version
            )
            if not (origin.source.precompiled or request.desired.image_has_headers):
                builds[host] = Build(request.candidates[host], self._images[host], origin)
        probes = pulling is not None and request.desired.probe_packages
        access, timeout = pulling or self._looking, request.verify.verify_pod_timeout
        for host, finding in package_findings(builds, access, namespaces, timeout, probes=probes).items():
            if finding.severity == "error":
                self._refuse(host, [finding])
            else:
                self.plan.warnings.append(for_host(host, finding))

    def _describe(self, preparation: Preparation | None, *, pulled: bool) -> None:
        plan = self.plan
        if preparation:
            plan.lines += preparation.lines
            plan.warnings += preparation.warnings
            plan.diff = preparation.diff
        plan.warnings += node_checks.next_in_line(plan.node_plans.values(), self.cluster)
        if plan.witnesses and not (preparation and preparation.pending):
            plan.lines.append(f"Run a test pod on a node with its own toolkit, such as {plan.witnesses[0]}")
        for entry in in_order(self.lineup.entries):
            host, node = entry.host, self._placed[entry.host].node
            node_plan, candidate = plan.node_plans[host], self._request.candidates[host]
            resumed = f", from step {node_plan.steps[0]}" if node_plan.resumed else ""
            plan.lines.append(f"{host}: {self._request.direction} Node {node_plan.node}{resumed}")
            is_only_member = "reboot" in node_plan.steps and lacks_spare_members(node, self.cluster.nodes)
            draining = drain_lines(self._drain_checks.get(node_plan.node, NO_DRAIN), is_only_member=is_only_member)
            details = ["Drain", *(f"  {line}" for line in draining)] if "drain" in node_plan.steps else []
            if candidate.saving_tool:
                details.insert(0, f"Install {candidate.saving_tool}, to save packages that the archive has dropped")
            details += [f"Stop {', '.join(candidate.services)}"] if candidate.services else []
            details += [*_version_lines(node_plan, candidate, self._images.get(host)), *_package_lines(node_plan)]
            details += ["Reboot"] if "reboot" in node_plan.steps else []
            details += node_checks.upgrade_lines(node_plan, self.cluster)
            plan.warnings += [for_host(host, warning) for warning in (*candidate.warnings, *self.drain_warnings(host))]
            if image := self._images.get(host):
                details.append(f"Run {image.reference}{'' if pulled else '; check mode does not try to pull it'}")
            plan.lines += [f"  {line}" for line in details]
        plan.lines += [
            f"Skip {host}, where pod {', '.join(pods)} must finish" for host, pods in plan.skipped_for.items()
        ]
        plan.lines += [f"{host}: refused; the last task says why" for host in plan.refused]


def _version_lines(node_plan: NodePlan, candidate: Candidate, image: Image | None) -> list[str]:
    record, running = node_plan.record, candidate.member.driver_version or "none"
    if "swap" not in node_plan.steps:
        return []
    if record.direction == MIGRATE:
        version = (
            image.reference.rpartition(":")[2].partition("-")[0] if image and "@" not in image.reference else "driver"
        )
        return [f"Change the driver from the host's {running} to the operator's {version}"]
    if record.direction == ROLLBACK or record.target is None:
        return [f"Change the driver from {running} to {record.before.driver_version or 'the saved one'}"]
    old, new = record.before.versions, record.target.install
    drivers = Counter(re.sub(r"^\d+:|-[^-]*$", "", at) for name, at in new.items() if is_driver_package(name))
    lines = [f"Change the driver from {running} to {drivers.most_common(1)[0][0]}"] if drivers else []
    toolkit = TOOLKIT_PACKAGES[0]
    return lines + ([f"Change the toolkit from {old.get(toolkit, 'none')} to {new[toolkit]}"] if toolkit in new else [])


def _package_lines(node_plan: NodePlan) -> list[str]:
    record, before = node_plan.record, node_plan.record.before
    if "swap" not in node_plan.steps:
        return []
    if record.direction == MIGRATE:
        return [f"Purge {', '.join([*(['the runfile driver'] if before.runfile else []), *before.versions])}"]
    target = None if record.direction == ROLLBACK else record.target
    wanted = target.install if target else before.versions
    removed = [name for name in target.remove if not {name, name.partition(":")[0]} & wanted.keys()] if target else []
    return [
        f"Install {', '.join(f'{name}={version}' for name, version in wanted.items())}",
        *([f"Purge {', '.join(removed)}"] if removed else []),
    ]
