"""Invented output of nvidia-smi and of the kernel, with the real element names and wording."""

from xml.etree import ElementTree

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.kernel_log import parse_events
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.readings import Readings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.verdict import judge

WIDTH = "pci/pci_gpu_link_info/link_widths/current_link_width"
REMAP_PENDING = {"remapped_rows/remapped_row_pending": "Yes"}
REMAP_FAILED = {"remapped_rows/remapped_row_failure": "Yes"}
QUIET_LOG = "[    1.000000] nvidia: loading out-of-tree module taints kernel.\n"
_HEALTHY = {
    "product_name": "NVIDIA Invented GPU",
    "vbios_version": "96.00.01.00.01",
    "inforom_version/img_version": "G000.0100.00.01",
    "gpu_virtualization_mode/virtualization_mode": "None",
    "gpu_recovery_action": "None",
    "pci/pci_device_id": "233010DE",
    "pci/pci_sub_system_id": "16C110DE",
    WIDTH: "16x",
    "performance_state": "P0",
    "clocks_event_reasons/clocks_event_reason_hw_slowdown": "Not Active",
    "ecc_mode/current_ecc": "Enabled",
    "ecc_mode/pending_ecc": "Enabled",
    "ecc_errors/volatile/dram_uncorrectable": "0",
    "remapped_rows/remapped_row_pending": "No",
    "remapped_rows/remapped_row_failure": "No",
    "gpu_power_readings/current_power_limit": "700.00 W",
}


def address(index: int) -> str:
    """As `Machine` seats its cards."""
    return f"0000:{0x17 + 0x10 * index:02x}:00.0"


def uuid(index: int) -> str:
    return f"GPU-abcdef00-0000-0000-0000-{index:012}"


def plant(gpu: ElementTree.Element, values: dict[str, str]) -> None:
    for path, value in values.items():
        element = gpu
        for name in path.split("/"):
            element = (
                next(element.iterfind(name), None) if element.findall(name) else ElementTree.SubElement(element, name)
            )
        element.text = value


def smi_report(*gpus: dict[str, str]) -> str:
    """Each GPU is healthy but for its values, by path."""
    root = ElementTree.Element("nvidia_smi_log")
    for index, values in enumerate(gpus):
        gpu = ElementTree.SubElement(root, "gpu", id=f"0000{address(index).upper()}")
        plant(gpu, {**_HEALTHY, "uuid": uuid(index), "serial": f"100{index}", **values})
    ElementTree.indent(root, "\t")
    prologue = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">\n'
    return f"{prologue}{ElementTree.tostring(root, 'unicode')}\n"


def xid(number: int, text: str = "Invented.", index: int = 0) -> str:
    return f"NVRM: Xid (PCI:{address(index)[:-2]}): {number}, pid=7, name=job, {text}\n"


def nvlink_status(*active: int) -> str:
    def links(count: int) -> str:
        lines = (f"\t Link {link}: {'26.562 GB/s' if link < count else '<inactive>'}\n" for link in range(18))
        return "".join(lines) if count else "NVML: Unable to retrieve NVLink information as all links are inActive\n"

    return "".join(f"GPU {index}: Invented (UUID: {uuid(index)})\n{links(each)}" for index, each in enumerate(active))


def readings(*gpus: dict[str, str], log: str = QUIET_LOG, nvlinks: tuple[int, ...] = (), **others) -> Readings:
    report, links = Completed(0, smi_report(*gpus or [{}])), Completed(0, nvlink_status(*nvlinks))
    return Readings(**{"report": report, "nvlinks": links, "events": parse_events(log), **others})


def hardware(*gpus: dict[str, str], **others):
    return judge(readings(*gpus, **others))


def show_hardware(machine, *gpus: dict[str, str], log: str = QUIET_LOG) -> None:
    """Has a `Machine` answer with it. Without `gpus`, all are healthy."""
    machine.answers["nvidia-smi -q -x"] = Completed(0, smi_report(*gpus or [{}] * len(machine.addresses)))
    machine.answers["journalctl"] = Completed(0, log)
