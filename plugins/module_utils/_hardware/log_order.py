"""The time stamps of a saved kernel log. A boot or a reset ends what came before it, so the order decides."""

from __future__ import annotations

import re

# Seconds since the boot, or the time of day after as much of the date as is in digits.
_STAMP = r"(?:\[ *\d{1,10}\.\d{6}\]|\b(?:\d{4}-\d\d-\d\d[T ]|\d\d? )\d\d:\d\d:\d\d)"
_STAMPED = re.compile(rf"(?m)^.{{0,40}}?({_STAMP})")
_ENTRY = re.compile(rf"(?m)^(?=.{{0,40}}?{_STAMP}|-- (?:Boot|Reboot) )")
# The last two are of /dev/kmsg and of `dmesg --human`.
_UNSTAMPED = re.compile(r"(?m)NVRM|SXid|GPU reset|Linux version|kernel:|MESSAGE|^\d+,\d+,\d+,|^\[ *\+\d")
_SAMPLE = 1 << 20


def has_kernel_lines(log: str) -> bool:
    return bool(_STAMPED.search(log[:_SAMPLE]) or _UNSTAMPED.search(log))


def oldest_first(log: str) -> str:
    """`journalctl --reverse` and log servers put the newest first. The lines of one message keep their order."""
    times = [list(map(int, re.findall(r"\d+", stamp))) for stamp in _STAMPED.findall(log[:_SAMPLE])]
    if not times:
        return log
    # Among lines with a time, this is /proc/version and not the start of a boot.
    log = re.sub(r"(?m)^Linux version ", "", log)
    steps = [later < earlier for earlier, later in zip(times, times[1:]) if later != earlier]
    # Time also goes back once at each boot, and at the end of a month.
    is_reversed = steps.count(True) > 2 * (steps.count(False) + 1)
    return "".join(reversed(_ENTRY.split(f"{log}\n"))) if is_reversed else log
