"""What `retire` takes off a node whose driver and toolkit are system extensions, and the record that it needs."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from ...module_utils._common import paths
from ...module_utils._common.codes.retire import LEFT_IN_PLACE
from ...module_utils._common.records import read_record
from ...module_utils._node.facts import Node
from ...module_utils._node.toolkit import ACCEPT_MOUNTS, ACCEPT_UNPRIVILEGED, CONFIG
from ...module_utils._sysext.observe import Sysext
from ...module_utils._sysext.toolkit import ACTIVATION_LINK, COMPONENT
from .._clients.shell.changes import Change, Operation, operation
from .._node_plan.builder import PlanBuilder
from .._node_plan.sysext import flatcar
from .reboot import plan_reboot
from .removal import Removal

FORMAT_VERSION = 1
_KEYS = ("flavours", "has_toolkit", "toolkit_config")


def first_record(node: Node) -> list[dict[str, list[str]]]:
    """The operation that writes it, for the first run that sees the node."""
    sysext = node.sysext
    if sysext is None or paths.KNOWN_GPUS in node.files or paths.SYSEXT_ORIGIN in node.files:
        return []
    toolkit = sysext.toolkit
    has_toolkit = bool(toolkit.merged or toolkit.staged or toolkit.activates_at_boot)
    values = (sorted(sysext.held_flavours | sysext.merged_flavours), has_toolkit, toolkit.runtime_config)
    return [
        {"words": ["write", paths.SYSEXT_ORIGIN, json.dumps({"version": FORMAT_VERSION, **dict(zip(_KEYS, values))})]}
    ]


def plan_extension_removal(builder: PlanBuilder, sysext: Sysext) -> Removal:
    node = builder.node
    text, toolkit, flavours = node.files.get(paths.SYSEXT_ORIGIN), sysext.toolkit, sorted(sysext.held_flavours)
    unknown: dict[str, Any] = {"flavours": flavours, "has_toolkit": True, "toolkit_config": toolkit.runtime_config}
    before = read_record(text, FORMAT_VERSION, _KEYS, paths.SYSEXT_ORIGIN) if text else unknown
    work: dict[str, list[Operation]] = {}
    if flavours and not before["flavours"]:
        switches = [path for path in sysext.enabled.values() if path.endswith(".conf") and path.startswith("/etc/")]
        # An image that is merged must outlast this boot. Our folder goes after the reboot.
        images = [operation("move", image.path, paths.SYSEXT_STORE) for image in sysext.staged]
        images += [operation("remove", path) for path in switches]
        work[f"Remove {' and '.join(flavours)}"] = flatcar.removal(sysext) if sysext.flatcar_list else images
    if not before["has_toolkit"] and (toolkit.staged or toolkit.activates_at_boot):
        work[f"Remove {COMPONENT}"] = [operation("remove", ACTIVATION_LINK, f"/var/lib/{COMPONENT}")]
    if node.runtime.drop_ins and node.runtime.drop_ins.text is not None:
        work[f"Delete {node.runtime.drop_ins.path}"] = [operation("remove", node.runtime.drop_ins.path)]
    keeps_driver = bool(flavours and before["flavours"])
    reboot = plan_reboot(builder, is_due=bool(work), loses_driver=not keeps_driver)
    old, now = before["toolkit_config"], toolkit.runtime_config
    if old != now and _without_our_switches(old) == _without_our_switches(now):
        work[f"Put back as it was: {CONFIG}"] = [
            operation("remove", CONFIG) if old is None else operation("write", CONFIG, old),
            operation("within", 60, "bash", "-c", 'rm -f -- "$0".*@*~', CONFIG),
        ]
    staying = flavours if keeps_driver and paths.KNOWN_GPUS in node.files else []
    left = LEFT_IN_PLACE.finding(
        f"{' and '.join(staying)} stays, since nothing shows that we brought the first driver.",
        "To remove it, first run gpufleet.nvidia.site with sysext_guard_state=absent.",
    )
    change = Change([each for operations in work.values() for each in operations], None)
    return Removal(list(work), [left] if staying else [], reboot, {"extensions": [asdict(change)]} if work else {})


def _without_our_switches(text: str | None) -> list[str]:
    return [
        line for line in (text or "").splitlines() if line and not line.startswith((ACCEPT_MOUNTS, ACCEPT_UNPRIVILEGED))
    ]
