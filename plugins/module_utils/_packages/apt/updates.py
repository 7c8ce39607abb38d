"""What `apt-get upgrade` would do, asked in a scratch copy."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ..preview import Simulation
from .preview import simulate
from .scratch import ScratchApt

_SECURITY = re.compile(r"-security/|/debian-security ")


def tells_security(scratch: ScratchApt) -> bool:
    """A mirror that merges the suites does not."""
    return _SECURITY.search(scratch.apt("apt-cache", "policy").stdout) is not None


def simulate_update(scratch: ScratchApt, kept: Sequence[str], *, security_only: bool) -> Simulation:
    """It removes nothing, and keeps back what needs a newer version of a package that is kept."""
    with scratch.holding(kept):
        everything = simulate(scratch, ["upgrade"], "--with-new-pkgs")
        upgrades = {each.name: each.new_version for each in everything.changes if each.old_version}
        names = [*upgrades, *everything.kept_back]
        if not (security_only and names):
            return everything
        # Each table lists the versions from the newest down to the installed one, which has the stars.
        tables = re.findall(r"(?m)^(\S+):\n((?: .*\n?)*)", scratch.apt("apt-cache", "policy", *names).stdout)
        fixed = [name for name, table in tables if _SECURITY.search(table.partition("***")[0])]
        requests = [f"{name}={upgrades[name]}" for name in fixed if name in upgrades]
        fixes = simulate(scratch, ["install", *requests], "--no-remove") if requests else Simulation([])
        return replace(fixes, kept_back=[name for name in everything.kept_back if name in fixed])
