"""Bluefin Server's driver: fetch a flavour, make it the only one, and merge it.

The OS's bluefin-sysext-fetch is not used. It does nothing once its stamp exists, and otherwise may update the OS and
reboot. A feature is enabled only after its image is in place, which leaves that unit nothing to fetch for it.
"""

from __future__ import annotations

import posixpath

from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.findings import Refusal
from ....module_utils._common.paths import SYSEXT_STORE
from ....module_utils._sysext.images import DIRECTORIES, RELEASES
from ....module_utils._sysext.observe import DRIVER_UNITS, LDCONFIG, LOAD, Sysext
from ..._clients.shell.changes import Operation, operation
from ..builder import Impact, PlanBuilder
from . import flavours
from .health import image_mismatch
from .steps import MERGE, SELECT, add_step, refresh_impact, unit

_LASTING = DIRECTORIES[-1]
# The name that `updatectl enable` and `disable` write, so that both keep working.
_SWITCH = "/etc/sysupdate.d/{}.feature.d/50-systemd-sysupdate-enabled.conf"
_NOT_ARRIVED = codes.FETCH_FAILED.finding(f"The fetch left no image in {SYSEXT_STORE}.", "Check its transfer file.")
_ANOTHER_SOURCE = "Set sysext_guard_source_url to a directory that has it, or update the OS first."


def plan_flavour(builder: PlanBuilder, sysext: Sysext, flavour: str) -> list[str]:
    """The OS versions whose image will be staged."""
    booted, is_merged = builder.node.system.os_version, flavour in sysext.merged_flavours
    replaces = bool(sysext.merged_flavours - {flavour}) or (not is_merged and builder.node.driver.loaded is not None)
    usable = list(dict.fromkeys([sysext.next_boot] if replaces else [booted, sysext.next_boot]))
    # The OS's own source has only its latest release, so it is not asked about a rollback's.
    wanted = dict.fromkeys([*usable, *(sysext.fallbacks if builder.settings.sysext_guard.source_url else ())])
    lacking = [version for version in wanted if not flavours.boots_with(builder.node, sysext, flavour, version)]
    has_none = set(usable) <= set(lacking) and (replaces or not is_merged)
    arriving = _plan_fetch(builder, sysext, flavour, lacking, one_of=usable if has_none else [])
    _plan_selection(builder, sysext, flavour, arriving, Impact.OUTAGE if replaces else Impact.NONE)
    builder.findings += [
        flavours.driverless_boot(flavour, version, sysext)
        for version in (sysext.next_boot, *sysext.fallbacks)
        if version not in arriving and not flavours.boots_with(builder.node, sysext, flavour, version)
    ]
    if replaces:
        builder.reboot_reasons.append(f"{flavour} replaces the running driver")
    elif not is_merged and booted in lacking and booted not in arriving:
        builder.reboot_reasons.append(f"only the staged OS {sysext.next_boot} has {flavour}")
    elif not is_merged:
        plan_merge(builder, flavour)
    return arriving


def plan_merge(builder: PlanBuilder, flavour: str) -> None:
    refused = codes.IMAGE_MISMATCH.finding(
        f"systemd-sysext did not merge {flavour}: its image is not for OS {builder.node.system.os_version}.",
        "Delete the image, and run again.",
    )
    operations = [
        operation(
            "systemd-sysext",
            "refresh",
            failure=codes.UNIT_FAILED.finding("The merge failed.", "Read `journalctl -u systemd-sysext`."),
        ),
        operation("matches", f"{RELEASES}/extension-release.{flavour}*", failure=refused),
        operation("systemctl", "daemon-reload"),
        *_starts(builder),
    ]
    add_step(builder, MERGE, f"Merge {flavour} and load its modules", operations, refresh_impact(builder))
    builder.driver_will_work = True


def plan_load(builder: PlanBuilder, sysext: Sysext) -> bool:
    """Whether there are units left to start. A plain modprobe does not find an extension's modules."""
    if all(sysext.units.get(name, "active") == "active" for name in (LOAD, LDCONFIG)):
        return False
    add_step(builder, "load", f"Start {LOAD} and the driver's other units", _starts(builder))
    builder.driver_will_work = True
    return True


def removal(sysext: Sysext, *, in_use: bool) -> list[Operation]:
    """An image that is in use is only set aside, and deleted after the reboot."""
    disabling = [each for flavour in sorted(sysext.enabled) for each in _set_feature(sysext, flavour, enabled=False)]
    if in_use:
        return [*disabling, *(operation("move", image.path, SYSEXT_STORE) for image in sysext.staged)]
    return [*disabling, *(operation("remove", image.path) for image in (*sysext.staged, *sysext.stored))]


def _starts(builder: PlanBuilder) -> list[Operation]:
    """By name: asking for multi-user.target again, as the OS does, would also start what somebody has stopped."""
    return [unit(builder, "start", name) for name in DRIVER_UNITS]


def _plan_fetch(
    builder: PlanBuilder, sysext: Sysext, flavour: str, lacking: list[str], *, one_of: list[str]
) -> list[str]:
    """The versions that the store will have. Unless `one_of` is empty, it must get one of those."""
    for mask in sysext.masks:
        if mask.flavour == flavour and mask.version in lacking:
            raise codes.IMAGE_MASKED.refusal(f"{mask.path} masks that image of {flavour}.", "Delete the mask.")
    stored = [image.version for image in sysext.stored if image.flavour == flavour]
    missing, fetched = [version for version in lacking if version not in stored], []
    essential = bool(one_of) and not set(one_of) & set(stored)
    try:
        offered = _offered_versions(builder, sysext, flavour) if missing else []
        fetched = [version for version in missing if version in offered]
        if essential and not set(one_of) & set(fetched):
            raise _unavailable(builder, sysext, flavour, one_of, offered)
    except Refusal:
        if essential:
            raise
    if fetched:
        failure = codes.FETCH_FAILED.finding(f"{flavour} could not be fetched.", "Fix that, and run again.")
        operations = [_sysupdate(builder, sysext, flavour, SYSEXT_STORE, "update", version) for version in fetched]
        summary = f"Fetch {flavour} for OS {' and '.join(fetched)}, to where nothing merges it"
        add_step(builder, "fetch", summary, [Operation(each.words, failure) for each in operations])
    return [version for version in lacking if version in stored or version in fetched]


def _offered_versions(builder: PlanBuilder, sysext: Sysext, flavour: str) -> list[str]:
    known = [name for name, feature in sysext.features.items() if feature.transfer]
    if flavour not in known:
        raise codes.FLAVOUR_UNKNOWN.refusal(
            f"OS {builder.node.system.os_version} has no flavour {flavour}; it has {', '.join(known) or 'none'}.",
            "Correct sysext_guard_flavour, or update the OS.",
        )
    failure = codes.FETCH_FAILED.finding(f"The source of {flavour} cannot be read.", "Fix that, and run again.")
    listing = _sysupdate(builder, sysext, flavour, "", "--json=short", "list")
    return builder.client.sysupdate_versions(Operation(listing.words, failure))


def _unavailable(
    builder: PlanBuilder, sysext: Sysext, flavour: str, versions: list[str], offered: list[str]
) -> Refusal:
    message = f"The source has {flavour} for OS {', '.join(offered) or 'none'}, not for {' or '.join(versions)}."
    mismatch = image_mismatch(builder.node, sysext) if sysext.held_flavours == {flavour} else None
    if mismatch:
        return codes.IMAGE_MISMATCH.refusal(f"{mismatch.message} {message}", _ANOTHER_SOURCE)
    return codes.FETCH_FAILED.refusal(message, _ANOTHER_SOURCE)


def _sysupdate(builder: PlanBuilder, sysext: Sysext, flavour: str, target: str, *arguments: str) -> Operation:
    desired = builder.settings.sysext_guard
    transfer = sysext.features[flavour].transfer
    return operation("sysupdate", desired.fetch_timeout, target, desired.source_url or "", *transfer, "--", *arguments)


def _plan_selection(builder: PlanBuilder, sysext: Sysext, flavour: str, arriving: list[str], impact: Impact) -> None:
    """The others go before this one comes, so that no moment has two."""
    others = sorted(sysext.held_flavours - {flavour})
    images = [f"{SYSEXT_STORE}/{flavour}_{version}" for version in arriving]
    operations = [operation("has_image", image, failure=_NOT_ARRIVED) for image in images]
    operations += [each for other in others for each in _set_feature(sysext, other, enabled=False)]
    operations += [operation("remove", image.path) for image in sysext.stored if others and image.flavour != flavour]
    operations += [operation("move", image.path, SYSEXT_STORE) for image in sysext.staged if image.flavour != flavour]
    operations += [operation("move_image", image, _LASTING) for image in images]
    operations += _enabling(builder, sysext, flavour)
    if operations:
        replaced = f", and set {' and '.join(others)} aside" if others else ""
        add_step(builder, SELECT, f"Stage and enable {flavour}{replaced}", operations, impact)


def _enabling(builder: PlanBuilder, sysext: Sysext, flavour: str) -> list[Operation]:
    """An update fetches only enabled features' images. One that somebody switched off stays so unless it is named."""
    feature = sysext.features.get(flavour)
    switched_off = feature is not None and any(not each.path.startswith("/usr/") for each in feature.switches)
    if flavour in sysext.enabled:
        return []
    if (
        feature
        and feature.transfer
        and (builder.settings.sysext_guard.flavour or not switched_off or not sysext.staged)
    ):
        return _set_feature(sysext, flavour, enabled=True)
    builder.findings.append(
        codes.BOOT_WITHOUT_DRIVER.finding(
            f"No sysupdate feature is enabled for {flavour}, so the next OS update will boot with no driver.",
            "Name a flavour that the OS has in sysext_guard_flavour, and run gpufleet.nvidia.site.",
        )
    )
    return []


def _set_feature(sysext: Sysext, flavour: str, *, enabled: bool) -> list[Operation]:
    """Other drop-ins may outrank ours, so those that disagree are rewritten, or hidden if they are the OS's."""
    ours, text = _SWITCH.format(flavour), f"[Feature]\nEnabled={'yes' if enabled else 'no'}\n"
    switches = sysext.features[flavour].switches if flavour in sysext.features else []
    contrary = [each.path for each in switches if each.enabled != enabled and each.path.endswith(".conf")]
    paths = [
        posixpath.join(posixpath.dirname(ours), posixpath.basename(path)) if path.startswith("/usr/") else path
        for path in contrary
    ]
    backups = [operation("back_up", path) for path in paths if path != ours]
    return backups + [operation("write", path, text) for path in dict.fromkeys([*paths, ours])]
