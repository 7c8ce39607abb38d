"""Findings about the container toolkit and the runtime that uses it."""

from __future__ import annotations

from ..findings import Code

TOOLKIT_LEFT_ALONE = Code("toolkit_left_alone", "info", "Another owner provides the toolkit.")
TOOLKIT_PACKAGE_UNAVAILABLE = Code(
    "toolkit_package_unavailable", "error", "The toolkit's four packages cannot be had at one version."
)
TOOLKIT_CONFIG_INVALID = Code(
    "toolkit_config_invalid", "error", "A line of the toolkit's `config.toml` stops GPU pods."
)
TOOLKIT_SHADOWED = Code("toolkit_shadowed", "warning", "RKE2 or k3s picks another toolkit before the packaged one.")
CDI_SPEC_DUPLICATE = Code("cdi_spec_duplicate", "warning", "Several CDI specs describe `nvidia.com/gpu`.")
CDI_SPEC_DEFERRED = Code("cdi_spec_deferred", "warning", "The CDI spec waits until a GPU has a MIG instance.")
TOOLKIT_INCOMPLETE = Code("toolkit_incomplete", "error", "The program that the CDI spec names as its hook is gone.")
RUNTIME_UNCONFIRMED = Code("runtime_unconfirmed", "warning", "No runtime answers, so its handler is not confirmed.")
RUNTIME_UNSUPPORTED = Code("runtime_unsupported", "error", "The kubelet uses a runtime that cannot be configured.")
RUNTIME_HANDLER_MISSING = Code("runtime_handler_missing", "error", "The restarted runtime has no `nvidia` handler.")
RUNTIME_RESTART_FAILED = Code("runtime_restart_failed", "error", "The CRI did not come back after a restart.")
RUNTIME_TEMPLATE_UNSAFE = Code(
    "runtime_template_unsafe", "error", "An RKE2 or k3s template would lose the handler or define it twice."
)
DROP_IN_ORPHANED = Code("drop_in_orphaned", "warning", "An NVIDIA drop-in lies where containerd does not read it.")
CGROUP_DRIVER_MISMATCH = Code("cgroup_driver_mismatch", "warning", "The kubelet and containerd use different drivers.")
