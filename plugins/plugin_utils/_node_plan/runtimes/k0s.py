"""k0s, which restarts containerd by itself within seconds of any change among its drop-ins."""

from __future__ import annotations

import json

from ....module_utils._containerd.dump import CRI_V2, CRI_V3
from ....module_utils._containerd.settings import RUNC_SHIM, UNCONFIGURED, Handler
from ....module_utils._node.toolkit import PACKAGED_RUNTIME
from ....module_utils._runtimes.drop_ins import HANDLER, HEADER, K0S_DROP_IN, DropIn


def k0s_drop_in(
    config_version: int, model: Handler = UNCONFIGURED, *, binary: str = PACKAGED_RUNTIME, as_default: bool = False
) -> DropIn:
    """`config_version` is 2 through k0s 1.35 and 3 after; either rejects the other's. `model` is ordinary pods'."""
    cri = f'plugins."{CRI_V2 if config_version == 2 else CRI_V3}"'
    table = f"{cri}.containerd.runtimes.{HANDLER}"
    lines = [HEADER, f"version = {config_version}"]
    if config_version == 2:  # containerd 2 has CDI on, and deprecates the switch.
        lines += ["", f"[{cri}]", "enable_cdi = true"]
    if as_default:
        lines += ["", f"[{cri}.containerd]", f'default_runtime_name = "{HANDLER}"']
    lines += ["", f"[{table}]", f'runtime_type = "{RUNC_SHIM}"']
    if model.base_runtime_spec:
        lines += [f"base_runtime_spec = {json.dumps(model.base_runtime_spec, ensure_ascii=False)}"]
    lines += ["", f"[{table}.options]", f"BinaryName = {json.dumps(binary, ensure_ascii=False)}"]
    lines += [f"SystemdCgroup = {json.dumps(model.systemd_cgroup)}"]
    return DropIn(K0S_DROP_IN, "\n".join(lines) + "\n")
