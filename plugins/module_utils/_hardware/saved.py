"""Readings from files that somebody saved."""

from __future__ import annotations

import json
import re
import stat
import unicodedata

from .._common.codes.files import FILE_UNREADABLE
from .._common.codes.hardware import HARDWARE_FILE_INVALID
from .._common.codes.node import INPUT_TOO_LARGE
from .._common.host import Completed, Host
from .kernel_log import parse_events
from .log_order import has_kernel_lines, oldest_first
from .probe import without_unused
from .readings import Event, Readings
from .smi_xml import parse_report
from .verdict import lost_in

_MOST_MIB = {"smi_file": 16, "kernel_log_file": 256}
_SAVE = {
    "smi_file": "Save it with `nvidia-smi -q -x >FILE`.",
    "kernel_log_file": "Save it with `journalctl --dmesg | grep -E 'NVRM|SXid|GPU reset' >FILE`.",
}
_COLOURS = re.compile(r"\x1b\[[\d;]*[mK]")


def read_saved(host: Host, smi_file: str | None, kernel_log_file: str | None) -> Readings:
    return Readings(
        report=_report(host, smi_file) if smi_file else None,
        events=_events(host, kernel_log_file) if kernel_log_file else None,
    )


def _report(host: Host, path: str) -> Completed:
    answer = Completed(0, without_unused(_text(host, "smi_file", path)))
    try:
        parse_report(answer.stdout)
    except ValueError as error:
        # With one GPU lost, nvidia-smi may say that and stop.
        if not lost_in(answer):
            raise HARDWARE_FILE_INVALID.refusal(
                f"smi_file {path} cannot be judged: {error}.", _SAVE["smi_file"]
            ) from None
    return answer


def _events(host: Host, path: str) -> list[Event] | None:
    """None for what journalctl and dmesg leave when they may not read the log."""
    log = _text(host, "kernel_log_file", path)
    if "<nvidia_smi_log" in log:
        raise HARDWARE_FILE_INVALID.refusal(f"kernel_log_file {path} holds nvidia-smi's XML.", "Give it as smi_file.")
    is_blank = re.search(r"(?m)^-- No entries --", log[:2000]) or not has_kernel_lines(log)
    return None if is_blank else parse_events(oldest_first(log))


def _text(host: Host, option: str, path: str) -> str:
    most = _MOST_MIB[option]
    try:
        # A pipe or a device might never end.
        if not stat.S_ISREG(host.mode(path)):
            raise FILE_UNREADABLE.refusal(f"{option} {path} is not a regular file.", _SAVE[option])
        if host.size(path) > most << 20:
            raise INPUT_TOO_LARGE.refusal(f"{option} {path} is larger than {most} MiB.", _SAVE[option])
        content = host.head(path, host.size(path))
    except OSError as error:
        remedy = "The file must be on the host that runs the task. For one on the controller, delegate to localhost."
        raise FILE_UNREADABLE.refusal(f"{option} {path} cannot be read: {error.strerror}.", remedy) from None
    # PowerShell's `>` writes UTF-16.
    text = content.decode(json.detect_encoding(content), errors="replace")
    if len(re.findall("[\x00-\x08\ufffd]", text[:4096])) > len(text[:4096]) / 10:
        raise HARDWARE_FILE_INVALID.refusal(f"{option} {path} is not text.", "If it is compressed, unpack it first.")
    # Text that was copied from a ticket has no-break spaces.
    return _COLOURS.sub("", unicodedata.normalize("NFKC", text)).replace("\r\n", "\n").replace("\r", "\n")
