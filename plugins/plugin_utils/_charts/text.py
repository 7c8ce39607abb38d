"""YAML that is the same bytes for the same data, and means the same to Helm as to Python."""

from __future__ import annotations

import re
from typing import Any

import yaml

from ...module_utils._common.value_tree import plain

# Go's YAML reads y, n, 1e3, 0o7 and 089 as booleans and numbers; PyYAML would leave them unquoted.
_NOT_TEXT_IN_GO = re.compile(r"[yYnN]|[-+]?(0[oObBxX][\da-fA-F_]+|([\d_]*\.)?[\d_]+\.?([eE][-+]?\d+)?)")


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        # yamllint's defaults want lists indented under their key.
        super().increase_indent(flow, False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # YAML takes these three for line breaks, and only an escape keeps them.
    if re.search("[\x85\u2028\u2029]", text):
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"')
    style = "|" if "\n" in text else "'" if _NOT_TEXT_IN_GO.fullmatch(text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(data: Any, *, compact: bool = False) -> str:
    """`compact` puts the innermost lists and mappings on one line."""
    return yaml.dump(
        plain(data),
        Dumper=_Dumper,
        sort_keys=True,
        width=2**20,
        default_flow_style=None if compact else False,
        allow_unicode=True,
    )
