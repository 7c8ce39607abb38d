"""Variables that look like the collection's and are not. Only their names are read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

from ...module_utils._common.codes.node import VARIABLE_UNKNOWN
from ...module_utils._common.findings import Finding
from . import audit, handoff, migration, node, patch, repair

KNOWN = frozenset(
    (
        "gpufleet_hosts",
        "gpufleet_declared",
        "gpufleet_files_json",
        *migration.ALL_VARIABLES,
        *audit.OWN_VARIABLES,
        *patch.OWN_VARIABLES,
        *repair.OWN_VARIABLES,
    )
)
_PREFIXES = tuple(
    f"{prefix}_"
    for prefix in (*node.GROUPS, handoff.PREFIX, migration.PREFIX, audit.PREFIX, patch.PREFIX, repair.PREFIX)
)
# What the collection sets itself: a fact, the hooks' variables, and the results that an AWX workflow hands on.
_OUTPUTS = re.compile(
    r"operator_handoff_images|node_migration_(node|direction)"
    r"|gpufleet_(site|reboot|handoff|render|verify|migrate|rollback|upgrade|patch|repair|retire|audit|audit_merge)_\d+(_json)?"
)


def unknown_variables(names: Iterable[str], *, is_audit: bool) -> list[Finding]:
    findings = []
    for name in sorted(each for each in map(str, names) if each.startswith(_PREFIXES) and each not in KNOWN):
        nearest = _nearest(name[:100])
        # Roles for auditd have this prefix too, so other playbooks speak up only for a near miss.
        is_strangers = name.startswith(f"{audit.PREFIX}_") and not (is_audit or nearest)
        if not (_OUTPUTS.fullmatch(name) or is_strangers):
            message = f"{name[:100]} is no variable of gpufleet.nvidia, and has no effect."
            remedy = f"Did you mean {nearest}?" if nearest else "The collection's docs/roles.md lists its variables."
            findings.append(VARIABLE_UNKNOWN.finding(message, remedy))
    return findings


def _nearest(name: str) -> str | None:
    """None rather than a guess, which could name a variable that does harm."""
    prefix = next(each for each in _PREFIXES if name.startswith(each))
    word = name.removeprefix(prefix)
    own = sorted(each.removeprefix(prefix) for each in KNOWN if each.startswith(prefix))
    longer = [each for each in own if f"_{word}_" in f"_{each}_"]
    # The right word under another role's prefix. Alone, one such as `state` means something else in each.
    moved = [f"{other}{word}" for other in _PREFIXES if "_" in word and f"{other}{word}" in KNOWN]
    if close := get_close_matches(word, own, n=1, cutoff=0.8) or get_close_matches(word, longer, n=1, cutoff=0):
        return prefix + close[0]
    return next(iter(moved), None) or next((prefix + each for each in get_close_matches(word, own, n=1)), None)
