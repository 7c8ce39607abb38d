"""What is sent to read a node, and what the node does with it."""

import ast
import base64
import json
import re
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.meanwhile import meanwhile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import Node, observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.decode import decode
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.probe_sources import PACKED

PLUGINS = Path(__file__).resolve().parents[3] / "plugins"
SOURCES = json.loads(zlib.decompress(base64.b64decode(PACKED)))
# Each 10 kB that a node imports costs it about 4 ms in every run.
MOST_BYTES = 265_000
# Ends the file of class Host, so that this machine is not read. It also tells what was imported.
ON_A_FOLDER = """
Host.__init__.__defaults__ = ({root!r},)
Host.run = lambda *arguments, **options: Completed(NOT_FOUND)
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
"""


def imported_by(file):
    """Also inside functions."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            names = [base / alias.name for alias in node.names] if base.is_dir() else [base]
            yield from (name.with_suffix(".py") for name in names)


@pytest.fixture(scope="module")
def needed():
    files = [PLUGINS / "module_utils/_node/reply.py"]
    for file in files:
        files += set(imported_by(file)) - set(files)
    return files


def run_module(root, ending=""):
    """As Ansible does with pipelining, in the login's home."""
    sources = {**SOURCES, "_common.host": SOURCES["_common.host"] + ON_A_FOLDER.format(root=str(root)) + ending}
    packed = base64.b64encode(zlib.compress(json.dumps(sources).encode())).decode()
    arguments = json.dumps({"sources": packed, "timeout": 1, "details": True, "_ansible_tmpdir": '/a """ \\'})
    script = (PLUGINS / "modules/private_plan.py").read_text()
    script = script.replace("<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>", arguments)
    ran = subprocess.run([sys.executable, "-S"], input=script, cwd=root, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout), {name.removeprefix("gpufleet_module_utils.") for name in ran.stderr.split()}


def test_every_file_that_the_probe_may_import_is_sent_and_no_other(needed):
    assert {PLUGINS / "module_utils" / f"{name.replace('.', '/')}.py" for name in SOURCES} == set(needed)


def test_no_folder_has_code_of_its_own_which_would_not_be_sent():
    bodies = [ast.parse(file.read_text()).body for file in PLUGINS.glob("module_utils/**/__init__.py")]
    assert {type(statement) for body in bodies for statement in body} == {ast.Expr}


def test_the_probe_ships_no_writer(needed):
    def imports_a_writer(file):
        names = {node.name for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.alias)}
        return names & {"write_file", "remove_file", "back_up", "editing", "run_when_unlocked"}

    assert [file.name for file in needed if imports_a_writer(file) or "_cluster" in file.parts] == []


def test_the_probe_needs_nothing_of_ansible():
    """Which is not on the node. An indented import of AnsibleModule only names a type."""
    imports = {line for text in SOURCES.values() for line in re.findall(r"(?m)^ *(?:from|import) ansible.*", text)}
    assert imports == {"    from ansible.module_utils.basic import AnsibleModule"}


def test_the_probe_stays_within_its_size():
    assert sum(map(len, SOURCES.values())) <= MOST_BYTES


def test_a_node_answers_with_only_pythons_own_library(machine):
    machine.write("/etc/os-release", "ID=invented\n")
    reply, __ = run_module(machine.path(""))
    assert decode(Node, reply["ansible_facts"]["nvidia_node"]).system.os_id == "invented"


def test_a_refusal_on_the_node_comes_back_as_a_finding(machine):
    ending = "from .codes.files import TEMPORARY_DIRECTORY_FULL as FULL\ndef no(*a): raise FULL.refusal('Full.', '')\n"
    reply, __ = run_module(machine.path(""), f"{ending}Host.read = no")
    assert (reply["failed"], reply["findings"][0]["code"]) == (True, "temporary_directory_full")


def test_a_crash_on_the_node_comes_back_with_its_cause(machine):
    """Of a module that prints no result, Ansible's `msg` says only that, and the last play shows only `msg`."""
    reply, __ = run_module(machine.path(""), "def no(*a): raise KeyError('invented')\nHost.read = no")
    assert (reply["failed"], reply["msg"]) == (True, "Reading the node failed with KeyError: 'invented'")
    assert "in observe_node" in reply["exception"]


def test_root_imports_nothing_from_the_logins_home(machine):
    for name in ("__future__", "json", "base64", "subprocess"):
        machine.write(f"/{name}.py", "raise SystemExit('the file in the home was run')")
    assert "ansible_facts" in run_module(machine.path(""))[0]


def test_what_few_nodes_need_is_not_imported(machine):
    __, imported = run_module(machine.path(""))
    assert "_node.facts" in imported
    assert not {"_containerd.secrets", "_hardware.probe", "_hardware.health"} & imported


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
