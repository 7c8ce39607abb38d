"""Runtimes whose config containerd_runtime_config edits in place."""

from __future__ import annotations

from ....module_utils._runtimes.found import CONTAINERD, MICROK8S, Runtime


def config_to_edit(runtime: Runtime) -> dict[str, str] | None:
    """The options that aim that module at this runtime."""
    if runtime.kind not in (CONTAINERD, MICROK8S) or not (runtime.config_path and runtime.binary):
        return None
    options = {"path": runtime.config_path, "containerd": runtime.binary}
    return {**options, "template_of": MICROK8S} if runtime.kind == MICROK8S else options
