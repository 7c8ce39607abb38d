"""Variables that look like the collection's and are not. Only their names are read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

from ...module_utils._common.codes.node import VARIABLE_UNKNOWN
from ...module_utils._common.findings import Finding
from . import audit, handoff, migration, node

KNOWN = frozenset(("gpufleet_hosts", *migration.ALL_VARIABLES, *audit.OWN_VARIABLES))
_PREFIXES = tuple(f"{prefix}_" for prefix in (*node.GROUPS, handoff.PREFIX, migration.PREFIX, audit.PREFIX))
# What the collection sets itself: a fact, the hooks' variables, and the results that an AWX workflow hands on.
_OUTPUTS = re.compile(
    r"operator_handoff_images|node_migration_(node|direction)|gpufleet_[a-z_]+_\d+(_json)?"
    r"|gpufleet_(site|reboot|handoff|verify|migrate|rollback|upgrade|audit|audit_merge)"
)


def unknown_variables(names: Iterable[str], *, is_audit: bool) -> list[Finding]:
    findings = []
    for name in sorted(each for each in map(str, names) if each.startswith(_PREFIXES) and each not in KNOWN):
        # Roles for auditd have this prefix too, so other playbooks speak up only for a near miss.
        cutoff = 0.8 if name.startswith(f"{audit.PREFIX}_") and not is_audit else 0
        if not _OUTPUTS.fullmatch(name) and (nearest := _nearest(name[:100], cutoff)):
            message = f"{name[:100]} is no variable of gpufleet.nvidia, and has no effect."
            findings.append(VARIABLE_UNKNOWN.finding(message, f"Did you mean {nearest}?"))
    return findings


def _nearest(name: str, cutoff: float) -> str | None:
    """The right word under another role's prefix is a likelier mistake than a distant spelling."""
    word = _without_prefix(name)
    close = get_close_matches(name, KNOWN, n=1, cutoff=0.9)
    same_word = [each for each in KNOWN if _without_prefix(each) == word]
    return next(
        iter(close or get_close_matches(name, same_word if same_word and not cutoff else KNOWN, 1, cutoff)), None
    )


def _without_prefix(name: str) -> str:
    return name.removeprefix(next(prefix for prefix in _PREFIXES if name.startswith(prefix)))
