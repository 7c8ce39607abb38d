"""Findings about cards and the driver."""

from __future__ import annotations

from ..findings import Code

GPU_UNKNOWN = Code("gpu_unknown", "warning", "A device id is newer than any known; it gets the open modules.")
GPU_PASSTHROUGH = Code("gpu_passthrough", "info", "A card is bound to vfio and left alone.")
TEGRA = Code("tegra", "info", "The machine is a Tegra system and left alone.")
VGPU_GUEST = Code("vgpu_guest", "error", "A GPU is a vGPU, which only its vendor's guest driver can run.")
GPU_LOST = Code("gpu_lost", "error", "A GPU is missing from the bus or from the driver's list.")
INFOROM_CORRUPTED = Code("inforom_corrupted", "warning", "A GPU's infoROM is corrupted. `migrate` refuses the node.")
GPU_MIX_UNSUPPORTED = Code("gpu_mix_unsupported", "error", "No single driver supports all of the node's cards.")
DRIVER_ABSENT = Code("driver_absent", "error", "The node has a GPU and no driver.")
DRIVER_NOT_LOADED = Code("driver_not_loaded", "error", "The driver is installed and its module is not loaded.")
DRIVER_REBOOT_NEEDED = Code("driver_reboot_needed", "warning", "The installed driver is not the one that is loaded.")
DRIVER_VERSION_MISMATCH = Code("driver_version_mismatch", "error", "The installed module and libraries differ.")
DRIVER_NO_MODULE = Code("driver_no_module", "error", "There is no module for the running kernel.")
DRIVER_WRONG_FLAVOUR = Code("driver_wrong_flavour", "error", "The module flavour or branch does not fit a card.")
DRIVER_INCOMPLETE = Code("driver_incomplete", "error", "nvidia-smi or libcuda is missing.")
DRIVER_UNRESPONSIVE = Code("driver_unresponsive", "error", "nvidia-smi hangs, or is slower than allowed.")
DRIVER_FAILED = Code("driver_failed", "error", "nvidia-smi fails for another reason, which is quoted.")
NOUVEAU_BOUND = Code("nouveau_bound", "warning", "nouveau or nova holds a card.")
NEXT_BOOT_WITHOUT_DRIVER = Code(
    "next_boot_without_driver", "warning", "The kernel that boots next has no module that matches the libraries."
)
DRIVER_LOAD_FAILED = Code("driver_load_failed", "error", "modprobe could not load the module.")
DRIVER_IN_USE = Code(
    "driver_in_use", "error", "The module cannot be unloaded, or GPU work outside Kubernetes would end."
)
DRIVER_LEFT_ALONE = Code("driver_left_alone", "info", "Another owner provides the driver.")
DRIVER_OWNER_CONFLICT = Code("driver_owner_conflict", "error", "The request would change who owns the driver.")
DRIVER_PIN_DIFFERS = Code("driver_pin_differs", "warning", "The installed driver is not the pinned one, and stays.")
DRIVER_PACKAGE_UNAVAILABLE = Code("driver_package_unavailable", "error", "No package fits the cards and the kernel.")
HEADERS_NOT_FOLLOWING = Code("headers_not_following", "warning", "A later kernel will not get a module by itself.")
DKMS_BUILD_FAILED = Code("dkms_build_failed", "error", "The module did not compile; the compiler's error is quoted.")
PERSISTENCE_UNAVAILABLE = Code("persistence_unavailable", "warning", "nvidia-persistenced is missing or masked.")
PEERMEM_MISSING = Code("peermem_missing", "error", "`host_driver_peermem` is set, and nvidia-peermem is not loaded.")
PEERMEM_NEEDLESS = Code("peermem_needless", "warning", "The node has DMA-BUF, which makes nvidia-peermem needless.")
