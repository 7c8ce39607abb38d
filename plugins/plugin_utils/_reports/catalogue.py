"""Every finding code of the collection."""

from __future__ import annotations

import importlib
from pathlib import Path

from ...module_utils._common.findings import Code


def catalogue() -> list[Code]:
    subjects = sorted((Path(__file__).parents[2] / "module_utils/_common/codes").glob("[a-z]*.py"))
    modules = (importlib.import_module(f"...module_utils._common.codes.{file.stem}", __package__) for file in subjects)
    return [value for module in modules for value in vars(module).values() if isinstance(value, Code)]
