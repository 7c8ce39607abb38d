"""The drop-in that a node under k0s or CRI-O should have."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._containerd.settings import model_runtime
from ....module_utils._runtimes.drop_ins import HANDLER, DropIn, DropIns
from ....module_utils._runtimes.found import CRIO, Runtime
from .crio import crio_drop_in
from .k0s import k0s_drop_in


def wanted_drop_in(runtime: Runtime, found: DropIns, *, as_default: bool) -> DropIn:
    if runtime.kind == CRIO:
        return crio_drop_in(found.path, found.inherited, as_default=as_default)
    # The daemon knows best, but what it has from our own file must not become the model.
    known = (runtime.cri.settings or found.others).handlers
    ordinary = replace(found.others, handlers={name: each for name, each in known.items() if name != HANDLER})
    version = runtime.config.config_version if runtime.config else None
    return k0s_drop_in(version or 2, model_runtime(ordinary), as_default=as_default)
