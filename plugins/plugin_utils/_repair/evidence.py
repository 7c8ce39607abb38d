"""What a vendor asks for, taken before a reset or a reboot wipes it."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._common.host import Host
from ...module_utils._driver.owner import driver_chroot
from ...module_utils._hardware.probe import kernel_log, smi_xml
from .._handoff.member import Member
from .ladder import Symptom
from .record import Record

BUG_REPORT = "nvidia-bug-report.log.gz"
_NO_TOOL = 127
# It writes to the current directory. Its safe mode leaves out what hangs on a broken GPU.
_SCRIPT = f"""command -v nvidia-bug-report.sh >/dev/null || exit {_NO_TOOL}
work=$(mktemp -d) && cd "$work" && trap 'rm -rf "$work"' EXIT &&
    nvidia-bug-report.sh --safe-mode --extra-system-data >&2 && base64 {BUG_REPORT}"""


@dataclass(frozen=True)
class Evidence:
    files: dict[str, bytes]
    # In words.
    missing: list[str]


def collect(host: Host, timeout: float, report_timeout: int) -> Evidence:
    # As root, nvidia-smi would load a module that is not loaded.
    xml = smi_xml(host, timeout) if host.exists("/sys/module/nvidia") else None
    texts = {"nvidia-smi.xml": xml.output if xml else None, "kernel.log": kernel_log(host)}
    files = {name: f"{text}\n".encode() for name, text in texts.items() if text}
    missing = [name for name in texts if name not in files]
    if report_timeout:
        made = host.run([*driver_chroot(host), "sh", "-c", _SCRIPT], timeout=report_timeout)
        try:
            files |= {BUG_REPORT: base64.b64decode(made.stdout)} if made.ok else {}
        except binascii.Error:
            missing.append(BUG_REPORT)
        missing += [] if made.ok or made.rc == _NO_TOOL else [BUG_REPORT]
    return Evidence(files, missing)


def summary(host: str, node: str | None, when: str, member: Member, symptoms: Sequence[Symptom], record: Record) -> str:
    """For a vendor's ticket."""
    system, gpus = member.system, member.hardware.gpus if member.hardware else []
    lines = [
        f"Host: {host}" + (f" (Kubernetes Node {node})" if node else ""),
        f"Time: {when}",
        f"System: {system.os_id} {system.os_version}, kernel {member.kernel}",
        f"Driver: {member.driver_version or 'not loaded'}",
        "",
        "Faults:",
        *(f"  {each.finding.message} Action: {each.action}." for each in symptoms),
        f"Tried before: {', '.join(record.tried) or 'nothing'}",
        "",
        "GPUs:",
    ]
    for gpu in gpus:
        known = {"Model": gpu.name, "Serial": gpu.serial, "UUID": gpu.uuid, "VBIOS": gpu.vbios}
        details = ", ".join(f"{name} {value or 'unknown'}" for name, value in known.items())
        lines.append(f"  {gpu.address}: {details}, action {gpu.action}")
    return "".join(f"{line}\n" for line in lines)
