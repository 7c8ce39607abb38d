"""Which package may import which."""

import ast
from pathlib import Path

import pytest

PLUGINS = Path(__file__).parents[2] / "plugins"


def imports_of(pattern):
    """Pairs of a file and a module that it imports, both by their paths under plugins/."""
    for file in sorted(PLUGINS.glob(pattern)):
        package = file.relative_to(PLUGINS).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else ()
                yield "/".join((*package, file.name)), "/".join((*base, *(node.module or "").split(".")))


@pytest.mark.parametrize(
    ("importers", "allowed"),
    [
        ("module_utils/_common/**/*.py", "module_utils/_common"),
        ("module_utils/**/*.py", "module_utils/"),
        ("modules/*.py", "module_utils/"),
        ("plugin_utils/**/*.py", ("module_utils/", "plugin_utils/")),
    ],
)
def test_imports_point_one_way(importers, allowed):
    ours = [pair for pair in imports_of(importers) if pair[1].startswith(("module", "plugin_utils", "action"))]
    assert ours
    assert [pair for pair in ours if not pair[1].startswith(allowed)] == []


def test_only_the_clients_and_the_readers_of_settings_use_ansible():
    users = {file.split("/")[1] for file, module in imports_of("plugin_utils/**/*.py") if module.startswith("ansible")}
    assert users <= {"_clients", "_settings"}
