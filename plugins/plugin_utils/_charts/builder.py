"""The values derived for one release, and which of them users may not change."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Code, Finding
from ...module_utils._common.value_tree import Values, get, plain, put, walk
from .catalogue import CHARTS, normalise_version, numbers
from .copied_defaults import without_copied_defaults
from .defaults import operator_images
from .wanted import DRA, OPERATOR, Wanted


class ValuesBuilder:
    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.chart_version = normalise_version(wanted.stack, wanted.chart_version, allow_unlisted_line=True)
        self.version = numbers(self.chart_version)
        self.title = f"{CHARTS[wanted.stack].name} {self.chart_version}"
        # By the section of the operator's values.
        self.images = {**operator_images(self.version), **wanted.chart_images} if wanted.stack == OPERATOR else {}
        self.user = without_copied_defaults(wanted.stack, self.version, wanted.user_values)
        chosen = dict(walk(self.user))
        self._copied = {path: value for path, value in walk(plain(wanted.user_values)) if path not in chosen}
        self.values: Values = {}
        self.findings: list[Finding] = []
        self._fixed: list[tuple[str, Any, Code, str]] = []
        # By path, the variable that a value comes from.
        self._asked: dict[str, str] = {}

    @property
    def gpu_cluster(self) -> bool:
        """Whether the operator works from a GPUCluster instead of a ClusterPolicy."""
        return self.wanted.stack == OPERATOR and self.wanted.allocator == DRA

    def set(self, path: str, value: Any) -> None:
        put(self.values, path, plain(value))

    def ask(self, path: str, value: Any, variable: str) -> None:
        """Set a value that a variable asks for. Users' values may change it, but not unnoticed."""
        self.set(path, value)
        self._asked[path] = f"operator_handoff_{variable}"

    def fix(self, path: str, value: Any, reason: str, code: Code = codes.VALUES_CONFLICT) -> None:
        """Set a value that the nodes depend on. Users' values may repeat it but not change it."""
        self.set(path, value)
        self._fixed.append((path, plain(value), code, reason))

    def switch(self, path: str, on: bool, component: str) -> None:
        """Deploy a component of which there must be exactly one."""
        if on:
            self.fix(path, True, f"nodes depend on this release for their {component}", codes.VALUES_COMPONENT_NEEDED)
        else:
            self.fix(path, False, f"the nodes would get a second {component}", codes.VALUES_COMPONENT_DOUBLED)

    def refuse(self, code: Code, message: str, remedy: str) -> None:
        self.findings.append(replace(code.finding(message, remedy), severity="error"))

    def warn(self, code: Code, message: str, remedy: str) -> None:
        self.findings.append(code.finding(message, remedy))

    def overridden(self, merged: Values) -> Iterator[Finding]:
        for path, value, code, reason in self._fixed:
            if get(merged, path) != value:
                shown = str(value).lower() if isinstance(value, bool) else value
                derived = "" if "\n" in str(value) else f" from {shown}"
                yield code.finding(f"Your values change {path}{derived}, but {reason}.", "Remove it from your values.")
        changed = {name: path for path, name in self._asked.items() if get(merged, path) != get(self.values, path)}
        for variable, path in changed.items():
            yield codes.VALUES_OVERRIDDEN.finding(f"{path} in your values overrides {variable}.", "Remove one of them.")
        if copied := [
            path
            for path, value in walk(self.values)
            if not isinstance(value, dict) and self._copied.get(path, value) != value
        ]:
            yield codes.VALUES_OVERRIDDEN.finding(
                "Your values are a copy of the chart's values.yaml. These still have the chart's default, and are set "
                f"from the nodes and your variables instead: {', '.join(copied)}.",
                "Keep only the values that you changed.",
            )
