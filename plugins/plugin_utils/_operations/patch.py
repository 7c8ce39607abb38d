"""`patch`: the system's packages, the kernel and the driver together, with a rollback."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED
from ...module_utils._common.codes.packages import DPKG_INTERRUPTED
from ...module_utils._common.codes.patch import UPDATE_WAITS
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.remedies import PUT_BACK
from ...module_utils._driver import owner
from .._clients.node import DRIVER, Result
from .._migration.host_access import ModuleHost
from .._migration.target_state import refuse_blocked_module, refuse_broken_config
from .._node_plan import absence
from .._node_plan.builder import PlanBuilder
from .._node_plan.systems import headers_of, packaging_of
from .._patch.fitting import waits
from .._patch.host_steps import PatchSteps, read_startup
from .._patch.operators_kernel import kernel_faults
from .._patch.plan import Patch, plan_patch
from .._patch.record import DONE, RESTORING, Record, stored_record
from .._patch.summary import describe_patch, package_diff
from .._patch.way_back import prepare_record
from .._rollout.admission import longest_step
from .._rollout.context import Context
from .._rollout.operation import Route
from .._rollout.progress import NodeProgress
from .._rollout.queue import Entry, Queue
from .._settings.patch import OWN_VARIABLES, PatchSettings, read_patch_settings
from .final_test import could_not_run, offered_now, run_final_test
from .maintenance import BACK_IN_SERVICE, Maintained
from .planned import HostWork, NoWork, Planned, placed_in

_SUMMARIES = {
    "save": "download, and save the driver's packages",
    "install": "install the updates",
    "prove_kernel": "check that the kernel has its modules",
    "check_boot": "check the kernel and the driver",
    "go_back": "choose the old kernel",
    "restore": "put the old packages back",
    "make_default": "make the running kernel the default",
}
_STEPS: Mapping[str, Callable[[PatchSteps], bool | None]] = {
    "install": PatchSteps.install,
    "prove_kernel": PatchSteps.prove_kernel,
    "check_boot": PatchSteps.check_boot,
    "go_back": PatchSteps.go_back,
    "restore": PatchSteps.restore,
    "make_default": PatchSteps.make_default,
}


@dataclass(frozen=True)
class NewKernel:
    """For the operator's driver, only the cluster can tell whether the node may have it."""

    release: str
    has_headers: bool
    otherwise: HostWork | None
    # Of the patch without it, which may be empty.
    warnings: list[Finding]
    is_approved: bool = False


@dataclass(frozen=True)
class Resumed:
    """The host has the record of an earlier run."""


class PatchOperation(Planned):
    role = "node_patch"
    name = "patch"

    def __init__(self) -> None:
        super().__init__()
        self.on_node = {**self.on_node, **{each: partial(_step, each) for each in _STEPS}}

    def check_run(self, context: Context) -> None:
        _settings(context)

    def examine(self, context: Context, builder: PlanBuilder) -> HostWork | NoWork:
        files, node = context.files, builder.node
        for kind in (Record, Resumed):
            files.remove(kind, context.host)
        if record := stored_record(node):
            files.write(record, context.host)
            files.write(Resumed(), context.host)
            line = (
                "Put the old kernel and packages back" if record.step == RESTORING else "Finish an earlier run's patch"
            )
            is_done = record.step == DONE
            return self.work(
                context, builder, [line], reboots=bool(record.patch.reboot_reasons) and not is_done, drains=not is_done
            )
        if node.sysext:
            return NoWork("its system is updated as an image")
        _refuse_disorder(builder)
        startup, host = read_startup(context), ModuleHost(context.task, context.settings)

        def as_work(patch: Patch) -> HostWork | NoWork:
            if patch.is_empty and not absence.stored_record(node):
                return _no_work(patch.warnings)
            if patch.is_empty:
                return self.work(context, builder, ["Put it back in service"], reboots=False, drains=False)
            files.write(record := prepare_record(builder, startup, patch, host), context.host)
            work = self.work(context, builder, describe_patch(builder, patch), reboots=bool(patch.reboot_reasons))
            return replace(work, warnings=record.patch.warnings, diff=package_diff(builder, patch))

        best, *others = plan_patch(builder, startup, _settings(context))
        reviewed = files.find(NewKernel, context.host)
        if others and files.find(NodeProgress, context.host) is not None:
            return as_work(best if reviewed and reviewed.is_approved and reviewed.release == best.kernel else others[0])
        if others:
            otherwise, has_headers = (
                as_work(others[0]),
                host.preflight({}, headers_of(node, best.kernel)).headers_offered,
            )
            rest = otherwise if isinstance(otherwise, HostWork) else None
            files.write(NewKernel(best.kernel, has_headers, rest, others[0].warnings), context.host)
        return as_work(best)

    def review(self, context: Context, fleet: Mapping[str, HostWork]) -> dict[str, HostWork | NoWork | Finding]:
        files = context.files
        fresh = {host: work for host, work in fleet.items() if work.member.in_cluster and not files.find(Resumed, host)}
        if not fresh:
            return {}
        cluster = context.looking.cluster().indexed()
        placed = placed_in(cluster, fresh)
        kernels = {host: kernel for host in placed if (kernel := files.find(NewKernel, host))}
        asked = {host: (placed[host], each.release, each.has_headers) for host, each in kernels.items()}
        faults, changes = kernel_faults(context, cluster, asked), dict[str, HostWork | NoWork | Finding]()
        for host, kernel in kernels.items():
            files.write(replace(kernel, is_approved=host not in faults), host)
            if host in faults:
                waiting, rest = (
                    waits(f"Kernel {kernel.release}", faults[host].message),
                    kernel.otherwise or _no_work(kernel.warnings),
                )
                warnings = [*rest.warnings, waiting]
                changes[host] = replace(rest, warnings=warnings) if isinstance(rest, HostWork) else _no_work(warnings)
        leaving = {host: each for host, each in placed.items() if not isinstance(changes.get(host), NoWork)}
        return {**changes, **could_not_run(context, cluster, leaving)}

    def route(self, context: Context, entry: Entry) -> Route:
        route, record = super().route(context, entry), context.files.find(Record, context.host)
        if route.steps and (record is None or record.step == DONE):
            return Route(BACK_IN_SERVICE, self.name)
        if route.steps and record and not context.files.find(Resumed, context.host):
            context.files.write(replace(record, resources=offered_now(context, entry.node)), context.host)
        # Its change.yml verifies, because the new kernel becomes the default only after that.
        return replace(route, steps=[step for step in route.steps if step != "verify"])

    def route_after_failure(self, context: Context, entry: Entry) -> Route:
        step = context.files.read(NodeProgress, context.host).step
        if step in self.harmless_steps:
            return super().route_after_failure(context, entry)
        return (
            Route()
            if step in ("make_default", *BACK_IN_SERVICE)
            else Route(["change", "go_back", *BACK_IN_SERVICE], "rollback")
        )

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        seconds = 0 if step == "uncordon" else longest_step(context.settings.node_maintenance)
        is_due = step in ("cordon", "change", "reboot", "verify", "uncordon")
        return replace(super().checkpoint(context, node, step), kured_off=seconds if is_due else None)

    def summary(self, context: Context, step: str) -> str:
        return _SUMMARIES.get(step) or super().summary(context, step)

    def finished(self, context: Context) -> str:
        record = context.files.find(Record, context.host)
        return "back in service" if record is None or record.cause else f"patched{', rebooted' * bool(record.boot_id)}"

    def save(self, context: Context) -> Result:
        if not context.files.find(Resumed, context.host):
            PatchSteps(context).download()
        return super().save(context)

    def settle(self, context: Context) -> Result:
        ModuleHost(context.task, context.settings).change(DRIVER, "end_patch")
        return super().settle(context)

    def check(self, context: Context) -> Result:
        node, record = context.files.read(Queue).entry(context.host).node, context.files.read(Record, context.host)
        result, member = super().check(context), context.files.read(Maintained, context.host).member
        if node and record.resources:
            run_final_test(context, node, record.resources, member.driver_version if member else None)
        return result


def _no_work(warnings: list[Finding]) -> NoWork:
    is_behind = any(each.code == UPDATE_WAITS.name for each in warnings)
    return NoWork("an update waits" if is_behind else "up to date", warnings)


def _step(step: str, context: Context) -> Result:
    return {"changed": True, "reboots": bool(_STEPS[step](PatchSteps(context)))}


def _settings(context: Context) -> PatchSettings:
    return read_patch_settings(context.task.variables(OWN_VARIABLES))


def _refuse_disorder(builder: PlanBuilder) -> None:
    """Only a node that works can show that it works afterwards."""
    node, absent = builder.node, absence.stored_record(builder.node)
    packaging_of(node)
    if absent and not absent["operation"]:
        raise MIGRATION_UNFINISHED.refusal(
            "Another playbook has taken the node out of service.",
            f"Run that playbook again, or put the node back in service with {PUT_BACK}.",
        )
    if unfinished := [package.name for package in node.packages if package.unfinished]:
        raise DPKG_INTERRUPTED.refusal(f"{', '.join(unfinished)} is half installed.", "Run `dpkg --configure -a`.")
    if fault := builder.verdict.finding:
        raise Refusal(replace(fault, severity="error"))
    if node.driver.owner != owner.OPERATOR:
        refuse_blocked_module(node)
    refuse_broken_config(node)
