"""What `nvidia-smi -q -x` and `nvidia-smi nvlink -s` print of one GPU. The names are real, and the values invented."""

from typing import Any

Record = dict[str, Any]
_FIRST_AMPERE = 0x2000
_SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown")


def gpu_element(gpu: Record, minor: int, branch: int) -> str:
    bus_id, remaps = f"0000{gpu['address'].upper()}", gpu["device"] >= _FIRST_AMPERE
    pending, failed = _yes(gpu.get("remap_pending")), _yes(gpu.get("remap_failed"))
    word = "event" if branch >= 535 else "throttle"
    recovery = gpu.get("recovery", "None")
    mig = "Enabled" if gpu.get("mig_mode") else "Disabled" if gpu["mig_profiles"] else "N/A"
    rows = {"remapped_row_corr": 0, "remapped_row_unc": int("Yes" in (pending, failed))}
    tree = {
        "product_name": gpu["name"],
        "persistence_mode": "Enabled" if gpu.get("persistent") else "Disabled",
        "mig_mode": {"current_mig": mig, "pending_mig": mig},
        "serial": f"{int(gpu['uuid'][-10:], 16):013}",
        "uuid": gpu["uuid"],
        "minor_number": minor,
        "vbios_version": gpu.get("vbios", "92.00.00.00.01"),
        "inforom_version": {"img_version": "G000.0200.00.01", "oem_object": "2.0", "pwr_object": "N/A"},
        "gpu_virtualization_mode": {"virtualization_mode": "None", "host_vgpu_mode": "N/A"},
        **({"gpu_recovery_action": recovery} if branch >= 570 else {}),
        **({"gpu_reset_status": {"reset_required": _yes(recovery != "None")}} if 535 <= branch < 570 else {}),
        "pci": {
            "pci_device_id": f"{gpu['device']:04X}10DE",
            "pci_bus_id": bus_id,
            "pci_sub_system_id": "000010DE",
            "pci_gpu_link_info": {
                "pcie_gen": {"max_link_gen": 4, "current_link_gen": 4},
                "link_widths": {"max_link_width": "16x", "current_link_width": f"{gpu.get('lanes', 16)}x"},
            },
        },
        "performance_state": "P0",
        f"clocks_{word}_reasons": {
            f"clocks_{word}_reason_gpu_idle": "Active",
            **{f"clocks_{word}_reason_{name}": "Active" if gpu.get("hot") else "Not Active" for name in _SLOWDOWNS},
            f"clocks_{word}_reason_hw_power_brake_slowdown": "Not Active",
        },
        "fb_memory_usage": {"total": f"{gpu['memory_mib']} MiB"},
        "ecc_mode": {"current_ecc": "Enabled", "pending_ecc": "Enabled"},
        "ecc_errors": {"volatile": {"dram_correctable": 0, "dram_uncorrectable": int(pending == "Yes")}},
        "retired_pages": {
            "double_bit_retirement": {"retired_count": "N/A" if remaps else 63 if failed == "Yes" else 0},
            "pending_retirement": "N/A" if remaps else pending,
        },
        "remapped_rows": {**rows, "remapped_row_pending": pending, "remapped_row_failure": failed} if remaps else "N/A",
        **(
            {"gpu_power_readings": {"current_power_limit": "250.00 W"}}
            if branch >= 535
            else {"power_readings": {"power_limit": "250.00 W"}}
        ),
    }
    return f'\t<gpu id="{bus_id}">\n{_elements(tree, 2)}\t</gpu>\n\n'


def nvlink_lines(gpu: Record) -> str:
    """Only the cards that join a fabric have links here."""
    links = range(18 if gpu["registers"] else 0)
    speeds = ("<inactive>" if link < gpu.get("nvlinks_down", 0) else "26.562 GB/s" for link in links)
    return "".join(f"\t Link {link}: {speed}\n" for link, speed in enumerate(speeds))


def _yes(flag: object) -> str:
    return "Yes" if flag else "No"


def _elements(tree: Record, depth: int) -> str:
    tabs = "\t" * depth
    return "".join(
        f"{tabs}<{name}>\n{_elements(value, depth + 1)}{tabs}</{name}>\n"
        if isinstance(value, dict)
        else f"{tabs}<{name}>{value}</{name}>\n"
        for name, value in tree.items()
    )
