"""What a ClusterPolicy or the chart's values say about the CDI hook. Both use the same keys."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._common.value_tree import environment, get
from .._node.cdi_hooks import HOSTS_CTK, INSTALL_DIR, OPERATORS_HOOK

HOOK_VARIABLE, _OLDER_VARIABLE = "NVIDIA_CDI_HOOK_PATH", "NVIDIA_CTK_PATH"


@dataclass(frozen=True)
class HookSetup:
    install_dir: str = INSTALL_DIR
    # Those of the two variables that devicePlugin.env sets.
    overrides: dict[str, str] = field(default_factory=dict)

    def updated(self, spec: Mapping[str, Any]) -> HookSetup:
        variables = {**self.overrides, **environment(dict(spec), "devicePlugin.env")}
        return HookSetup(
            posixpath.normpath(get(spec, "toolkit.installDir") or self.install_dir),
            {name: str(variables[name]) for name in (HOOK_VARIABLE, _OLDER_VARIABLE) if variables.get(name)},
        )

    @property
    def operators_hook(self) -> str:
        return posixpath.join(self.install_dir, OPERATORS_HOOK)

    @property
    def plugins_hook(self) -> str:
        """What the device plugin names on every node while CDI and the operator's toolkit are on."""
        return self.overrides.get(HOOK_VARIABLE, self.operators_hook)

    @property
    def hosts_ctk(self) -> str:
        """What it names while that toolkit is off."""
        return self.overrides.get(_OLDER_VARIABLE, HOSTS_CTK)
