"""The variables under which Kubespray itself writes what a GPU node needs."""

from __future__ import annotations

import json
import posixpath
from typing import Any

from ....module_utils._common.codes import runtimes as codes
from ....module_utils._common.findings import Finding
from ....module_utils._containerd.settings import RUNC, CriSettings, wanted_handler
from ....module_utils._node.toolkit import PACKAGED_RUNTIME
from ....module_utils._runtimes.drop_ins import HANDLER, OPERATOR_IMPORT


def handler_variables(settings: CriSettings, set_as_default: bool | None) -> dict[str, Any]:
    handler = wanted_handler(settings, HANDLER, PACKAGED_RUNTIME)
    # Its template for containerd 1.x needs `engine` and `root`, and both write only the texts true and false unquoted.
    entry: dict[str, Any] = {"name": HANDLER, "type": handler.runtime_type, "engine": "", "root": ""}
    if handler.base_runtime_spec:
        entry["base_runtime_spec"] = posixpath.basename(handler.base_runtime_spec)
    entry["options"] = {"BinaryName": handler.binary, "SystemdCgroup": json.dumps(handler.systemd_cgroup)}
    variables: dict[str, Any] = {"containerd_additional_runtimes": [entry]}
    if settings.cdi_enabled is not None:
        variables["enable_cdi"] = True
    if set_as_default or settings.default_runtime == HANDLER:
        variables["containerd_default_runtime"] = "runc" if set_as_default is False else HANDLER
    return variables


def handler_advice(settings: CriSettings, set_as_default: bool | None) -> str:
    """A host's variable replaces its group's, lists included."""
    others = ", ".join(sorted(settings.handlers.keys() - {RUNC, HANDLER}))
    keep = f"any entries that you have{f' (this node has {others})' if others else ''}"
    variables = json.dumps(handler_variables(settings, set_as_default))
    return f"Add to Kubespray's variables, keeping {keep}, and run it: {variables}"


def operator_import_missing(config_path: str | None) -> Finding:
    return codes.RUNTIME_CONFIG_OVERWRITTEN.finding(
        f"Kubespray's next run would take out of {config_path} the import that loads the operator's handlers.",
        # Older templates put this variable after the tables, where the line is no import.
        f"With Kubespray 2.25 or later, make this the first line of containerd_extra_args, and run it: "
        f"imports = ['{OPERATOR_IMPORT}']",
    )
