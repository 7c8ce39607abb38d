"""The GPU memory of GH200, GB200 and their successors.

As a NUMA node it counts as the node's own, and Kubernetes hands it out to pods. So, like NVIDIA's driver image, we
have the driver manage it where it can.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from ...module_utils._common import paths
from ...module_utils._driver.coherent import (
    AS_NUMA,
    BY_DRIVER,
    FIRST_BRANCH_WITH_MODES,
    MODE_OPTION,
    MOVABLE,
    ONLINING,
    default_mode,
)
from ...module_utils._driver.health import FAILED
from ...module_utils._node.architectures import branch_of
from .builder import PlanBuilder

Option = tuple[str, str, str]

_DEFAULT: Option = ("nvidia", MODE_OPTION, BY_DRIVER)
_MODE_LINE = re.compile(rf'(?m)^options nvidia {MODE_OPTION}="?([^"\n]*)"?\n')
# tmpfiles.d comes too late, and modprobe ignores an install command of a module that has a softdep.
ONLINING_FILES = {
    paths.MOVABLE_MEMORY_UNIT: f"""\
[Unit]
Description=Bring GPU memory online as movable
DefaultDependencies=no
Before=systemd-modules-load.service systemd-udev-trigger.service sysinit.target
ConditionPathIsReadWrite={ONLINING}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c "echo {MOVABLE} >{ONLINING}"
""",
    paths.MOVABLE_MEMORY_WANTED: f"[Unit]\nWants={paths.MOVABLE_MEMORY_UNIT.rpartition('/')[2]}\n",
}


def default_options(builder: PlanBuilder) -> list[Option]:
    memory, desired = builder.node.driver.coherent_memory, builder.settings.host_driver
    if memory is None or memory.chosen_mode or any(option[:2] == _DEFAULT[:2] for option in desired.module_options):
        return []
    branch = branch_of(builder.node.driver.library_version or "") or desired.branch or FIRST_BRANCH_WITH_MODES
    # It is written before the branch is chosen. An older module ignores it, so it need not go again.
    written = _mode_in(builder.node.files) == BY_DRIVER
    return [_DEFAULT] if branch >= FIRST_BRANCH_WITH_MODES or written else []


def other_options(builder: PlanBuilder, options_file: str | None) -> list[str]:
    """Its lines, but for the comments and the one that `plan_reboot` answers for."""
    text = options_file or ""
    text = _MODE_LINE.sub("", text) if builder.node.driver.coherent_memory else text
    return [line for line in text.splitlines() if not line.startswith("#")]


def is_repairable(builder: PlanBuilder) -> bool:
    """Whether the GPUs may be missing only for want of our unit. One reboot with it tells."""
    memory, files = builder.node.driver.coherent_memory, builder.node.files
    untried = paths.MOVABLE_MEMORY_WANTED not in files or paths.MEMORY_CHANGED in files
    return builder.verdict.health == FAILED and memory is not None and memory.blocks_gpus and untried


def plan_reboot(builder: PlanBuilder, changes: Mapping[str, str | None]) -> dict[str, str | None]:
    """Returns the marker of the reboot, if these changes to files need one."""
    node = builder.node
    memory, loaded = node.driver.coherent_memory, node.driver.loaded
    if memory is None or loaded is None:
        return {}
    after = {**node.files, **changes}
    mode = _mode_in(after) or memory.chosen_mode or default_mode(loaded)
    switches = mode != memory.loaded_mode and (branch_of(loaded.version) or 0) >= FIRST_BRANCH_WITH_MODES
    marked = paths.MEMORY_CHANGED in node.files
    if is_repairable(builder):
        builder.reboot_reasons.append(f"the GPUs did not start, and need {ONLINING} to be {MOVABLE} from the boot on")
    elif switches and (marked or _mode_in(after) != _mode_in(node.files)):
        why = (
            f", so that Kubernetes stops counting GPU memory as the node's (to keep it as it is, "
            f"set that option to {AS_NUMA} in host_driver_module_options)"
        )
        builder.reboot_reasons.append(f"{MODE_OPTION} changes to {mode}{why if default_options(builder) else ''}")
    else:
        return {}
    return {} if marked else {paths.MEMORY_CHANGED: ""}


def _mode_in(files: Mapping[str, str | None]) -> str | None:
    line = _MODE_LINE.search(files.get(paths.MODULE_OPTIONS) or "")
    return line[1] if line else None
