"""CRI-O, whose handlers inherit nothing: one without the others' `monitor_path` can stop it from starting."""

from __future__ import annotations

from collections.abc import Mapping

from ....module_utils._node.toolkit import PACKAGED_RUNTIME
from ....module_utils._runtimes.drop_ins import HANDLER, HEADER, DropIn


def crio_drop_in(path: str, inherited: Mapping[str, str], *, as_default: bool = False) -> DropIn:
    """`inherited` has the keys of ordinary pods' runtime, with their values as TOML."""
    lines = [HEADER]
    if as_default:
        lines += ["", "[crio.runtime]", f'default_runtime = "{HANDLER}"']
    lines += ["", f"[crio.runtime.runtimes.{HANDLER}]", f'runtime_path = "{PACKAGED_RUNTIME}"', 'runtime_type = "oci"']
    lines += [f"{key} = {value}" for key, value in sorted(inherited.items())]
    return DropIn(path, "\n".join(lines) + "\n")
