"""From the readings to each GPU's faults and action."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._common.codes import hardware as codes
from .._common.codes.driver import DRIVER_UNRESPONSIVE
from .._common.host import Completed
from .._driver.smi import corrupted_inforoms, parse_smi
from . import peers, smi_rules, xid_rules
from .faults import fault, lost, missing
from .health import INSPECT, KERNEL_LOG, NONE, NVLINK, REBOOT, SMI, Fault, GpuHealth, Hardware
from .readings import Readings
from .smi_xml import GpuReport, parse_report

_VIRTUALIZATION = {"none": "bare_metal", "pass-through": "passthrough", "vgpu": "vgpu", "host vgpu": "bare_metal"}
_EXIT_POWER_CABLES, _EXIT_UNREACHABLE = 8, 15


def judge(readings: Readings) -> Hardware:
    answer, events = readings.report or Completed(0), readings.events or []
    reports, unread = _reports(readings.report)
    nvlinks = peers.parse_nvlinks(readings.nvlinks.stdout) if readings.nvlinks else {}
    compared = peers.peer_faults(reports, nvlinks, has_switches=readings.has_switches)
    gpus = [_described(report, nvlinks, faults) for report, faults in zip(reports, compared)]
    logged, gone = xid_rules.logged_gpus(events), {*readings.off_bus, *lost_in(answer)}
    corrupted, listed = corrupted_inforoms(answer), {gpu.address for gpu in gpus}
    # On a live node, one that is not among the addresses may have gone to a virtual machine.
    unstarted = xid_rules.failed_starts(events)
    absent = {*(readings.addresses if reports else ()), *unstarted.keys() & (readings.addresses or unstarted)} - listed
    logged = {**dict.fromkeys(absent), **logged}

    def completed(gpu: GpuHealth) -> GpuHealth:
        uuid = gpu.uuid or logged.get(gpu.address)
        faults = [*([lost(gpu.address)] if gpu.address in gone else []), *gpu.faults]
        faults += xid_rules.gpu_faults(events, gpu.address, uuid, reports_remaps="memory_repair" not in gpu.unknown)
        faults += [smi_rules.corrupted_inforom(gpu.address)] if gpu.address in corrupted else []
        if gpu.address in absent and not any(each.cause == "lost" for each in faults):
            faults.append(missing(gpu.address, unstarted.get(gpu.address), others_run=bool(reports)))
        return replace(gpu, uuid=uuid, faults=_once(faults))

    # nvidia-smi may name a lost GPU by its index, which says less than any address.
    indices = sorted(filter(str.isdigit, gone))
    present = {*readings.addresses, *gone.difference(indices), *(() if reports else logged)}
    gpus = [*map(completed, gpus), *(completed(_unlisted(address)) for address in sorted(present - listed))]
    strangers = [completed(_unlisted(address)) for address in sorted(logged.keys() - present - listed)]
    faults = [replace(each, cause=f"{gpu.address} {each.cause}") for gpu in strangers for each in gpu.faults]
    if not any(each.cause == "lost" for gpu in (*gpus, *strangers) for each in gpu.faults):
        faults += [lost(", ".join(indices) or "(unnamed)")] if indices or answer.rc == _EXIT_UNREACHABLE else []
    faults += [smi_rules.corrupted_inforom(each) for each in corrupted if each not in present | listed]
    faults += [*xid_rules.switch_faults(events), *_of_the_call(answer)]
    explained = bool(gone) or answer.timed_out
    faults += [_unread(unread)] if unread and not explained else []
    known = {
        SMI: bool(reports),
        KERNEL_LOG: readings.events is not None,
        NVLINK: len(gpus) < 2 or (readings.nvlinks is not None and readings.nvlinks.ok),
    }
    modes = (report.text("gpu_virtualization_mode/virtualization_mode") or "" for report in reports)
    return Hardware(
        gpus=gpus,
        faults=faults,
        virtualization=_VIRTUALIZATION.get(next(filter(None, modes), "").lower()),
        unknown=[name for name, is_known in known.items() if not is_known],
        rdma_ports=readings.rdma_ports,
    )


def lost_in(answer: Completed) -> list[str]:
    """The GPUs that nvidia-smi calls lost around its XML, whose elements may share a line with any GPU's address."""
    return parse_smi(replace(answer, stdout=answer.stdout.replace(">", ">\n"))).lost


def _reports(answer: Completed | None) -> tuple[list[GpuReport], str]:
    """And why there are none."""
    try:
        return parse_report(answer.output) if answer else [], ""
    except ValueError as error:
        return [], str(error)


def _described(report: GpuReport, nvlinks: dict[str, int], compared: list[Fault]) -> GpuHealth:
    return GpuHealth(
        address=report.address,
        uuid=report.text("uuid"),
        serial=report.text("serial"),
        vbios=report.text("vbios_version"),
        name=report.text("product_name"),
        faults=[*smi_rules.faults_in(report), *compared],
        board=peers.board_of(report),
        traits=peers.traits_of(report, nvlinks),
        unknown=smi_rules.unknown_in(report),
    )


def _unlisted(address: str) -> GpuHealth:
    return GpuHealth(address, unknown=list(smi_rules.SUBJECTS))


def _once(faults: Iterable[Fault]) -> list[Fault]:
    """The XML and the log often tell of the same. The errors come first."""
    kept: dict[str, Fault] = {}
    for each in sorted(faults, key=lambda each: each.finding.severity != "error"):
        kept.setdefault(each.cause, each)
    return list(kept.values())


def _of_the_call(answer: Completed) -> Iterator[Fault]:
    if answer.timed_out:
        remedy = "If `time nvidia-smi -q` does end, raise the timeout. If not, run gpufleet.nvidia.repair."
        yield fault(DRIVER_UNRESPONSIVE, "hung", REBOOT, f"{answer.stderr.strip()[-200:]}: a GPU may be stuck.", remedy)
    if answer.rc == _EXIT_POWER_CABLES:
        message = "nvidia-smi exits with 8: a GPU's power cables are not properly attached."
        yield fault(codes.GPU_POWER_CABLES, "power cables", INSPECT, message, "Power the node off, and check them.")


def _unread(cause: str) -> Fault:
    message = f"The answer of `nvidia-smi -q -x` cannot be judged: {cause}."
    return fault(codes.HARDWARE_UNREAD, "unread", NONE, message, "Run that command on the node.")
