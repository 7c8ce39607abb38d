"""Flatcar's driver: its initrd merges the flavours that a file lists."""

from __future__ import annotations

import re

from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.findings import Finding, Refusal
from ....module_utils._sysext.images import FLAVOUR
from ....module_utils._sysext.observe import FLATCAR_LIST, FLATCAR_STORE, Sysext
from ....module_utils._sysext.slots import UNNAMED_UPDATE
from ..._clients.shell.changes import Operation, operation
from ..builder import Impact, PlanBuilder
from .steps import SELECT, add_step


def plan_flavour(builder: PlanBuilder, sysext: Sysext, flavour: str) -> None:
    version, named = builder.node.system.os_version, builder.settings.sysext_guard.flavour
    others = sorted(sysext.held_flavours - {flavour})
    reboots = sysext.merged_flavours != {flavour}
    # A staged update boots next, and falls back to the booted version if it fails.
    missing = _missing_image(sysext, flavour, version) or _missing_image(sysext, flavour, sysext.next_boot)
    if reboots and missing:
        raise Refusal(missing)
    enables = flavour not in sysext.enabled and not missing and (named is not None or reboots)
    if others or enables:
        operations = _keep_only(sysext, flavour, listed=enables or flavour in sysext.enabled)
        summary = f"Enable {flavour}" + (f" in place of {' and '.join(others)}" if others else "")
        add_step(builder, SELECT, summary, operations, Impact.OUTAGE if reboots else Impact.NONE)
    elif flavour not in sysext.enabled:
        message = f"{FLATCAR_LIST} does not list {flavour}, so the next OS update will boot with no driver."
        builder.findings.append(
            codes.BOOT_WITHOUT_DRIVER.finding(
                message, f"{missing.remedy} Then add it there." if missing else "Add it there."
            )
        )
    if reboots:
        builder.reboot_reasons.append(f"Flatcar merges {flavour} at boot")


def download_at_boot(builder: PlanBuilder, sysext: Sysext) -> Finding | None:
    """A merged flavour is trusted to come back unless the next boot is known to be another version's."""
    trusted = sysext.merged_flavours if sysext.next_boot in (builder.node.system.os_version, UNNAMED_UPDATE) else set()
    missing = (_missing_image(sysext, flavour, sysext.next_boot) for flavour in sorted(set(sysext.enabled) - trusted))
    return next(filter(None, missing), None)


def _missing_image(sysext: Sysext, flavour: str, version: str) -> Finding | None:
    if any(image.flavour == flavour and image.version == version for image in sysext.stored):
        return None
    risk = "Flatcar would download it while booting, and not boot if that fails."
    if version == UNNAMED_UPDATE:
        return codes.FETCH_FAILED.finding(
            f"An OS update is staged whose version update_engine does not name, so its image of {flavour} may be "
            f"missing. {risk}",
            f"Boot that update while {FLATCAR_LIST} lists no new flavour, and run again.",
        )
    return codes.FETCH_FAILED.finding(
        f"The node has no image of {flavour} for OS {version}. {risk}",
        f"Put the release's verified flatcar-{flavour}.raw at {FLATCAR_STORE}/flatcar-{flavour}-{version}.raw.",
    )


def removal(sysext: Sysext) -> list[Operation]:
    return _keep_only(sysext, None, listed=False)


def _keep_only(sysext: Sysext, flavour: str | None, *, listed: bool) -> list[Operation]:
    lines = []
    for line in sysext.flatcar_list.splitlines():
        names, sign, comment = line.partition("#")
        kept = [name for name in names.split() if not re.fullmatch(FLAVOUR, name)]
        if kept == names.split():
            lines.append(line)
        elif kept:
            lines.append(" ".join([*kept, sign + comment]).rstrip())
    text = "".join(f"{line}\n" for line in [*lines, *([flavour] if listed else [])])
    writing = [operation("back_up", FLATCAR_LIST), operation("write", FLATCAR_LIST, text)]
    removing = [operation("remove", image.path) for image in sysext.staged if image.flavour != flavour]
    return (writing if text != sysext.flatcar_list else []) + removing
