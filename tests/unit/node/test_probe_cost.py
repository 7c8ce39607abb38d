"""The cost of `nvidia_node_facts`: the controller parses each file that it may import, a node each that it does."""

import ast
import json
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.meanwhile import meanwhile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node

PLUGINS = Path(__file__).resolve().parents[3] / "plugins"
PACKAGE = "ansible_collections/gpufleet/nvidia/plugins"
# Each 10 kB costs a run about 7 ms on the controller, and each node 5 ms.
MOST_BYTES = 265_000
RUN_AND_LIST_COMPILED = f"""
import json, sys
compiled = []
sys.addaudithook(lambda event, arguments: event == "compile" and compiled.append(str(arguments[1])))
sys.path.insert(0, sys.argv[1])
import {PACKAGE.replace("/", ".")}.modules.nvidia_node_facts
print(json.dumps([file.partition("/module_utils/")[2] for file in compiled if "/plugins/module_utils/" in file]))
"""


def imported_by(file):
    """As Ansible sees it: also inside functions."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            names = [base / alias.name for alias in node.names] if base.is_dir() else [base]
            yield from (name.with_suffix(".py") for name in names)


@pytest.fixture(scope="module")
def shipped():
    files = [PLUGINS / "modules/nvidia_node_facts.py"]
    for file in files:
        files += set(imported_by(file)) - set(files)
    return files


@pytest.fixture(scope="module")
def compiled(shipped, tmp_path_factory):
    """The files that importing the module from a zip file compiles."""
    names = {f"{PACKAGE}/{file.relative_to(PLUGINS)}": file for file in shipped}
    payload = tmp_path_factory.mktemp("probe") / "payload.zip"
    with zipfile.ZipFile(payload, "w") as archive:
        for name, file in names.items():
            archive.write(file, name)
        for folder in {folder for name in names for folder in Path(name).parents[:-1]}:
            archive.writestr(f"{folder}/__init__.py", "")
    return json.loads(subprocess.check_output([sys.executable, "-I", "-c", RUN_AND_LIST_COMPILED, payload]))


def test_the_probe_ships_no_writer(shipped):
    def imports_a_writer(file):
        names = {node.name for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.alias)}
        return names & {"write_file", "remove_file", "back_up", "editing", "run_when_unlocked"}

    assert [file.name for file in shipped if imports_a_writer(file) or "_cluster" in file.parts] == []


def test_the_probe_stays_within_its_size(shipped):
    assert sum(file.stat().st_size for file in shipped) <= MOST_BYTES


def test_a_node_compiles_each_file_once(compiled):
    assert "_node/facts.py" in compiled
    assert {file for file in compiled if compiled.count(file) > 1} <= {
        "__init__.py",
        "_common/__init__.py",
        "_common/payload.py",
    }


def test_what_few_nodes_need_is_not_imported_ahead(compiled):
    assert not {"_runtimes/k0s.py", "_runtimes/crio.py", "_containerd/secrets.py", "_common/redact.py"} & set(compiled)


def test_the_runtime_is_asked_while_the_packages_are(machine, monkeypatch):
    both, run = threading.Barrier(2), machine.run

    def meet(argv, **options):
        if argv[0] in ("systemctl", "dpkg-query"):
            both.wait(timeout=60)
        return run(argv, **options)

    monkeypatch.setattr(machine, "run", meet)
    assert observe_node(machine, 1).runtime.kind == "none"


def test_an_error_in_a_concurrent_probe_reaches_its_caller(machine):
    with pytest.raises(ZeroDivisionError):
        meanwhile(machine, lambda: 1 / 0)()
