"""The files that the collection keeps on a node. Their names are part of its stored state and never change."""

from __future__ import annotations

NOUVEAU_BLACKLIST = "/etc/modprobe.d/gpufleet-nouveau.conf"
MODULE_OPTIONS = "/etc/modprobe.d/gpufleet-nvidia.conf"
MODULES_AT_BOOT = "/etc/modules-load.d/gpufleet-nvidia.conf"
PEERMEM_AT_BOOT = "/etc/modules-load.d/gpufleet-peermem.conf"
PERSISTENCE_DROP_IN = "/etc/systemd/system/nvidia-persistenced.service.d/gpufleet.conf"
PERSISTENCE_LINK = "/etc/systemd/system/multi-user.target.wants/nvidia-persistenced.service"
KERNEL_PIN = "/etc/default/grub.d/zz-gpufleet.cfg"
CDI_UNIT = "/etc/systemd/system/gpufleet-cdi.service"
CDI_UNIT_LINK = "/etc/systemd/system/multi-user.target.wants/gpufleet-cdi.service"
MOVABLE_MEMORY_UNIT = "/etc/systemd/system/gpufleet-movable-memory.service"
MOVABLE_MEMORY_WANTED = "/etc/systemd/system/sysinit.target.d/gpufleet-movable-memory.conf"

# Markers: only their presence counts. They end with the reboot that they ask for.
OPTIONS_CHANGED = "/run/gpufleet/module-options-changed"
MEMORY_CHANGED = "/run/gpufleet/gpu-memory-changed"
DRIVER_PURGED = "/run/gpufleet/driver-purged"

STATE = "/var/lib/gpufleet"
IN_MAINTENANCE = "/var/lib/gpufleet/maintenance.json"
KNOWN_GPUS = "/var/lib/gpufleet/gpus.json"
KERNEL_HOLDS = "/var/lib/gpufleet/kernel-holds.json"
UPGRADED = "/var/lib/gpufleet/upgrade.json"
MIGRATION = "/var/lib/gpufleet/migration.json"
ROLLBACK_DATA = "/var/lib/gpufleet/way-back"
ORIGIN = "/var/lib/gpufleet/origin.json"
SYSEXT_ORIGIN = "/var/lib/gpufleet/origin-extensions.json"
REPAIR = "/var/lib/gpufleet/repair.json"
PATCH = "/var/lib/gpufleet/patch.json"
PATCH_DATA = "/var/lib/gpufleet/patch"
SYSEXT_STORE = "/var/lib/gpufleet/sysext"
RUNTIME_SNAPSHOT = "/var/lib/gpufleet/runtime-snapshot.json"

OF_THE_DRIVER = (MODULES_AT_BOOT, PEERMEM_AT_BOOT, PERSISTENCE_DROP_IN, PERSISTENCE_LINK, MODULE_OPTIONS)
OF_THE_TOOLKIT = (CDI_UNIT_LINK, CDI_UNIT)
OBSERVED = (
    NOUVEAU_BLACKLIST,
    MODULE_OPTIONS,
    MODULES_AT_BOOT,
    PERSISTENCE_DROP_IN,
    PERSISTENCE_LINK,
    CDI_UNIT,
    CDI_UNIT_LINK,
    MOVABLE_MEMORY_UNIT,
    MOVABLE_MEMORY_WANTED,
    OPTIONS_CHANGED,
    MEMORY_CHANGED,
    DRIVER_PURGED,
    IN_MAINTENANCE,
    KNOWN_GPUS,
    KERNEL_HOLDS,
    UPGRADED,
    MIGRATION,
    PATCH,
    REPAIR,
    PEERMEM_AT_BOOT,
    SYSEXT_ORIGIN,
)
