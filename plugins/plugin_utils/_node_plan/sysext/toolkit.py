"""The toolkit's extension and its CDI spec."""

from __future__ import annotations

import re
from dataclasses import replace

from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.codes import toolkit as toolkit_codes
from ....module_utils._common.findings import Refusal
from ....module_utils._sysext.observe import CDI_REFRESH, Sysext
from ....module_utils._sysext.toolkit import ACTIVATION, ACTIVATION_LINK, COMPONENT
from ..._clients.shell.changes import Operation, operation
from ..builder import PlanBuilder
from ..cdi import mig_deferral
from .devices import plan_device_access
from .handler import plan_handler
from .health import cdi_fault
from .steps import MERGE, ROLE, add_step, awaited_restart, refresh_impact, unit

_REDIRECT = (
    f"Fix that, and run again. sysext_guard_source_url is only the driver's source: to redirect {COMPONENT}, copy its "
    f"transfer file from /usr/lib/sysupdate.{COMPONENT}.d/ to /etc/sysupdate.{COMPONENT}.d/ and set its [Source] Path."
)


def plan_toolkit(builder: PlanBuilder, sysext: Sysext, arriving: list[str]) -> None:
    """`arriving` are the OS versions whose driver image the steps so far will stage."""
    toolkit = sysext.toolkit
    if builder.node.toolkit.operator_running:
        message = "The toolkit is left to the operator."
        builder.findings.append(toolkit_codes.TOOLKIT_LEFT_ALONE.finding(message, "Nothing to do."))
        return
    if ACTIVATION in sysext.units and not (toolkit.provisioned or sysext.diskless):
        if _plan_activation(builder, sysext, arriving):
            return
    elif not (toolkit.merged or builder.node.toolkit.packaged_runtime_present):
        if not sysext.diskless:
            remedy = "Provision it; on Flatcar it is the sysext bakery's nvidia-runtime."
            builder.findings.append(codes.TOOLKIT_MISSING.finding("No container toolkit is merged.", remedy))
        return
    elif builder.settings.sysext_guard.toolkit_update:
        _report_not_updated(builder, sysext)
    _plan_cdi(builder, sysext)
    plan_device_access(builder, sysext)
    plan_handler(builder, sysext)


def _report_not_updated(builder: PlanBuilder, sysext: Sysext) -> None:
    if sysext.diskless:
        cause, remedy = "the node is diskless", "Update the image on its boot server, and boot it again."
    else:
        cause = "the toolkit was provisioned with the node, and the OS does not update it"
        remedy = "Replace its image in /etc/extensions or /var/lib/extensions, and reboot."
    finding = toolkit_codes.TOOLKIT_LEFT_ALONE.finding(f"sysext_guard_toolkit_update is not applied: {cause}.", remedy)
    builder.findings.append(replace(finding, severity="warning"))


def _plan_activation(builder: PlanBuilder, sysext: Sysext, arriving: list[str]) -> bool:
    """Whether the toolkit is about to be merged. What builds on it is planned once it is."""
    toolkit, desired = sysext.toolkit, builder.settings.sysext_guard
    failure = codes.FETCH_FAILED.finding(f"{COMPONENT} could not be fetched.", _REDIRECT)

    def sysupdate(*arguments: str) -> Operation:
        words = ("within", desired.fetch_timeout, "systemd-sysupdate", f"--component={COMPONENT}", *arguments)
        return operation(*words, failure=failure)

    version = toolkit.staged_version
    if not toolkit.staged or desired.toolkit_update:
        version = next(iter(builder.client.sysupdate_versions(sysupdate("--json=short", "list"))), None)
        if version is None:
            raise Refusal(replace(failure, message=f"The source has no version of {COMPONENT}."))
        if not toolkit.staged or _differs(version, toolkit.staged_version):
            # By itself the activation unit would fetch too, but retry a failure for ever.
            add_step(builder, "fetch_toolkit", f"Fetch {COMPONENT} {version}", [sysupdate("update")])
            # Ahead of the driver's merge, so that no download takes up the node's slot.
            builder.steps.insert(0, builder.steps.pop())
    enabling = operation("symlink", f"/usr/lib/systemd/system/{ACTIVATION}.service", ACTIVATION_LINK)
    if not toolkit.merged or (desired.toolkit_update and _differs(version, toolkit.merged_version)):
        _refuse_to_unmerge_driver(builder, sysext, arriving)
        summary = f"Activate {COMPONENT} {version or ''}".rstrip() + ", which restarts containerd"
        # The unit restarts only containerd.service, and does not look whether it is back.
        restart = awaited_restart(builder) if builder.node.runtime.service == "containerd" else None
        add_step(
            builder,
            "activate",
            summary,
            [enabling, unit(builder, "restart", ACTIVATION)],
            refresh_impact(builder),
            restart,
        )
        return True
    if not toolkit.activates_at_boot:
        add_step(builder, "enable_toolkit", f"Have every boot activate {COMPONENT}", [enabling])
    return False


def _differs(offered: str | None, present: str | None) -> bool:
    """The source's version may carry a suffix, which the node's lacks."""
    return bool(offered and present and not re.match(rf"{re.escape(present)}(?!\d)", offered))


def _refuse_to_unmerge_driver(builder: PlanBuilder, sysext: Sysext, arriving: list[str]) -> None:
    """The activation unit refreshes every extension, and a merged driver whose image is gone would not come back."""
    booted = builder.node.system.os_version
    lost = sysext.merged_flavours - {image.flavour for image in sysext.staged if image.fits(booted)}
    if lost and booted not in arriving:
        raise codes.FETCH_FAILED.refusal(
            f"Activating {COMPONENT} would unmerge {min(lost)}, whose image for OS {booted} is no longer staged.",
            "Set sysext_guard_source_url to a directory that has that image, or update the OS first.",
        )


def _plan_cdi(builder: PlanBuilder, sysext: Sysext) -> None:
    node, fault = builder.node, cdi_fault(builder.node, sysext)
    if deferral := mig_deferral(node):
        builder.findings.append(deferral)
    # A merge may have to wait for permission. The spec is judged in the round after it.
    if deferral or not builder.driver_will_work or builder.has_step(ROLE, MERGE):
        return
    # The OS's unit writes only the spec in /run.
    by_hand = any(path.startswith("/etc/") for path in node.stale_cdi_specs)
    if fault and (by_hand or CDI_REFRESH not in sysext.units):
        raise Refusal(fault)
    due = not node.toolkit.cdi_specs or any(not path.startswith("/etc/") for path in node.outdated_cdi_specs)
    if due and CDI_REFRESH in sysext.units:
        add_step(builder, "cdi", f"Have {CDI_REFRESH} write the CDI spec", [unit(builder, "restart", CDI_REFRESH)])
