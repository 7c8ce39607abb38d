"""An install in a user's words: what comes, from which version to which."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...module_utils._node.architectures import OPEN, PROPRIETARY, full_version_of
from ...module_utils._packages.installed import TOOLKIT_PACKAGES
from ...module_utils._packages.preview import Change, Simulation
from ...module_utils._packages.rpm.database import version_order
from .driver_names import LIBRARIES, MANAGER, MODULE_PACKAGE, PREBUILT_PACKAGE


def describe_install(requests: Sequence[str], simulation: Simulation) -> str:
    changes = [change for change in simulation.changes if change.new_version]
    if toolkit := _toolkit(changes):
        return toolkit
    what = _driver(changes) or _fabric_manager(changes) or f"Install {', '.join(requests)}"
    return f"{what}: {len(changes)} packages" if len(changes) > 1 else what


def _toolkit(changes: Sequence[Change]) -> str | None:
    parts = {change.name: change for change in changes if change.name in TOOLKIT_PACKAGES}
    if main := parts.get(TOOLKIT_PACKAGES[0]):
        return _moving("the container toolkit", main)
    if parts:
        version = _release(next(iter(parts.values())).new_version or "")
        return f"Bring {', '.join(parts)} to the container toolkit's version, {version}"
    return None


def _driver(changes: Sequence[Change]) -> str | None:
    modules = [each for each in changes if MODULE_PACKAGE.fullmatch(each.name) or PREBUILT_PACKAGE.match(each.name)]
    libraries = [each for each in changes if LIBRARIES.fullmatch(each.name)]
    # Ubuntu's prebuilt modules have the kernel's version.
    main = next((each for each in (*libraries, *modules) if full_version_of(each.new_version or "")), None)
    if main is None:
        return None
    text = _moving("driver", main)
    if modules:
        flavour = OPEN if "-open" in modules[0].name else PROPRIETARY
        text += f" ({flavour}, {'prebuilt' if PREBUILT_PACKAGE.match(modules[0].name) else 'DKMS'})"
    return text + (" and Fabric Manager" if _fabric_manager(changes) else "")


def _fabric_manager(changes: Sequence[Change]) -> str | None:
    return next((_moving("Fabric Manager", each) for each in changes if MANAGER.fullmatch(each.name)), None)


def _moving(what: str, change: Change) -> str:
    old, new = change.old_version, change.new_version or ""
    if old is None:
        return f"Install {what} {_release(new)}"
    if _release(old) != _release(new):
        old, new = _release(old), _release(new)
    return f"{'Downgrade' if version_order(new) < version_order(old) else 'Upgrade'} {what} from {old} to {new}"


def _release(version: str) -> str:
    """Without the package's epoch and revision."""
    return full_version_of(version) or re.sub(r"^\d+:|-[^-]*$", "", version)
