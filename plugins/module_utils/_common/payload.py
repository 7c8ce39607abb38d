"""Imports from the zip file in which Ansible sends a module."""

from __future__ import annotations

import os
import sys
from zipimport import zipimporter


class _Importer(zipimporter):
    def __init__(self, path: str) -> None:
        # Only of Ansible's payload is it known that it holds nothing but source files.
        if "/ansible_collections/" not in path:
            raise ImportError(f"{path} is not in a collection")
        super().__init__(path)

    def get_filename(self, fullname: str) -> str:
        stem = os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2])
        return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"


def compile_once() -> None:
    """Python's zipimporter compiles each file twice, the first time only to learn its name. Call before importing."""
    sys.path_hooks.insert(0, _Importer)
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter) and "/ansible_collections/" in path:
            del sys.path_importer_cache[path]
