"""nvidia-peermem, through which InfiniBand cards reach a GPU's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._common.codes.driver import PEERMEM_MISSING
from .._common.files import write_file
from .._common.host import Host
from .._common.paths import PEERMEM_AT_BOOT
from .._hardware.probe import kernel_log

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

PEERMEM = "nvidia_peermem"
_SYMBOL = "ib_register_peer_memory_client"
_REBUILD = "rebuild the driver's modules with `dkms build --force` and `dkms install --force`"


def load_peermem(module: AnsibleModule, host: Host, otherwise: str = "") -> None:
    """Now, and only if that works at each boot. `otherwise` ends the remedy."""
    if not (loaded := host.run(["modprobe", "nvidia-peermem"], timeout=180)).ok:
        cause, remedy = _explain(host, loaded.output)
        raise PEERMEM_MISSING.refusal(f"nvidia-peermem does not load: {cause}.", f"{remedy}. {otherwise}".strip())
    text = b"# Managed by gpufleet.nvidia.\nnvidia-peermem\n"
    write_file(module, host.path(PEERMEM_AT_BOOT), text, backup=False)


def _explain(host: Host, said: str) -> tuple[str, str]:
    logged = next((line for line in reversed((kernel_log(host) or "").splitlines()) if _SYMBOL in line), "")
    if host.exists("/sys/module/nv_peer_mem"):
        return "its forerunner nv_peer_mem is loaded", "Remove that"
    # The kernel follows that line with "Unknown symbol ... (err -22)".
    if "disagrees about version" in logged or "(err -22)" in logged:
        return "it was built against another ib_core", f"Once OFED is installed for this kernel, {_REBUILD}"
    if "Unknown symbol" in logged:
        return f"this kernel's ib_core lacks {_SYMBOL}", "Build OFED's modules for this kernel"
    if "Invalid argument" in said:
        return "it was built without OFED", f"Install OFED or DOCA, and {_REBUILD}. Prebuilt modules cannot serve"
    return said.rstrip("."), "Read `journalctl --dmesg`"
