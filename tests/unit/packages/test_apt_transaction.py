"""Transactions on an invented machine whose commands are noted, and with the real apt inside such a machine."""

import fcntl
import hashlib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.operations import LOCK, Operation, perform
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import backend
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.change import AptChange
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.transaction import PackageFiles, Transaction
from ansible_collections.gpufleet.nvidia.plugins.modules.private_packages import OPERATIONS
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.node import download_packages

from tests.lab.layout import ARCHITECTURE
from tests.support.real_apt import needs_apt

INSTALL = {"packages": ["nvidia-smi=2", "gcc-12", "libcuda1"], "sources": {}, "undo": ["libcuda1"], "download_kib": 1}


def ask(host, operation, arguments, *, check_mode=False, operations=None):
    module = SimpleNamespace(
        params={"operation": operation, "arguments": arguments}, check_mode=check_mode, selinux_enabled=lambda: False
    )
    return perform(module, host, operations or OPERATIONS)


@pytest.fixture
def node(machine, monkeypatch):
    monkeypatch.setattr(backend, "add_sources", Mock(return_value=[]))
    machine.answers.update(dict.fromkeys(("apt-get", "apt-mark", "dkms", "dpkg"), Completed(0)))
    machine.answers["dpkg --print-architecture"] = Completed(0, "amd64\n")
    machine.add_package("gcc-12")
    machine.add_package("nvidia-smi", "1", "hi")
    return machine


def changes(machine):
    """The commands that change something, without their options."""
    asking = {"dpkg-query", "--print-architecture", "--simulate", "showauto"}
    return [" ".join(w for w in argv if w[0] != "-") for argv in machine.commands if not asking & set(argv)]


def test_an_install_builds_and_holds_and_upgrades_nothing_that_has_no_version(node):
    ask(node, "install", {"install": INSTALL, "build": "6.1", "hold": ["libcuda1"], "hold_kernel": ["k"], "load": {}})
    assert changes(node) == [
        "apt-get install nvidia-smi=2 libcuda1",
        "apt-mark manual nvidia-smi gcc-12 libcuda1",
        "dkms autoinstall 6.1",
        "apt-mark hold libcuda1 k",
    ]
    options = next(argv for argv in node.commands if argv[0] == "apt-get")
    assert {"--no-remove", "--no-install-recommends", "--allow-change-held-packages"} < set(options)
    assert not {"--reinstall", "--purge", "-oAPT::Sandbox::User=root"} & set(options)


def test_check_mode_names_the_packages_and_changes_nothing(node):
    node.write(paths.KERNEL_HOLDS)
    steps = {"install": INSTALL, "hold": ["libcuda1"], "unhold": {"packages": [], "record": paths.KERNEL_HOLDS}}
    reply = ask(node, "install", steps, check_mode=True)
    assert (reply["changed"], reply["packages"]) == (True, {"install": INSTALL["packages"], "hold": ["libcuda1"]})
    ask(node, "purge", {"packages": ["nvidia-smi"], "files": [paths.KERNEL_HOLDS], "marker": "/m"}, check_mode=True)
    ask(node, "download", INSTALL, check_mode=True)
    assert (node.commands, node.exists(paths.KERNEL_HOLDS), node.exists("/m")) == ([], True, False)


def test_a_failed_install_takes_out_what_it_added_and_holds_nothing(node):
    node.answers["apt-get"] = Completed(100, "dpkg: error processing libcuda1", "E: dpkg returned an error")
    node.add_package("libcuda1", status="iF")
    with pytest.raises(Refusal, match=r"\[package_install_failed\] dpkg: error processing libcuda1 E: dpkg"):
        ask(node, "install", {"install": INSTALL, "hold": ["libcuda1"]})
    assert changes(node)[1:] == ["dpkg libcuda1", "dpkg"]


def test_a_hold_alone_leaves_the_sources_and_another_programs_dpkg_alone(node):
    node.write("/var/lib/dpkg/updates/0001")
    ask(node, "install", {"hold": ["nvidia-smi"]})
    assert (changes(node), backend.add_sources.called) == (["apt-mark hold nvidia-smi"], False)


def test_the_record_of_a_kernel_hold_goes_only_once_the_hold_is_lifted(node):
    node.write(paths.KERNEL_HOLDS)
    steps = {"unhold": {"packages": ["k"], "record": paths.KERNEL_HOLDS}}
    node.answers["apt-mark"] = Completed(1)
    with pytest.raises(Refusal):
        ask(node, "install", steps)
    assert node.exists(paths.KERNEL_HOLDS)
    node.answers["apt-mark"] = Completed(0)
    ask(node, "install", steps)
    assert not node.exists(paths.KERNEL_HOLDS)


def test_a_purge_is_refused_if_it_has_come_to_take_other_packages(node):
    purge = {"packages": ["nvidia-smi:amd64", "gone"], "files": [], "marker": None, "unload": True}
    node.answers["apt-get"] = Completed(0, "Purg nvidia-smi [1]\nPurg slurm [1]\n")
    with pytest.raises(Refusal, match=r"purge_unsafe.*slurm"):
        ask(node, "purge", purge)
    node.answers["apt-get"] = Completed(0, "Purg nvidia-smi [1]\n")
    ask(node, "purge", purge)
    assert changes(node) == ["apt-get install nvidia-smi-"]


def test_a_replacement_that_was_cut_off_asks_only_for_what_is_left(node):
    node.add_package("libcuda1", "2", "iU")
    node.add_package("nvidia-old", status="rc")
    files = PackageFiles("/kept", {"nvidia-smi": "1", "libcuda1": "2"})
    change = AptChange(node, Transaction(files=files, remove=["nvidia-smi", "libcuda1", "nvidia-old"]))
    assert change.requests == ["/kept/libcuda1_2.deb", "nvidia-old-"]
    with pytest.raises(Refusal, match="way_back_missing"):
        change.check()


@pytest.mark.parametrize("is_change", [True, False])
def test_only_a_change_keeps_a_rerun_waiting(machine, is_change):
    def is_locked(_module, host):
        machine.write(LOCK)
        with open(host.path(LOCK)) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return {"locked": True}
        return {"locked": False}

    assert ask(machine, "it", {}, operations={"it": Operation(is_locked, is_change)})["locked"] == is_change


class _Inside(Host):
    def run(self, argv, timeout=60, env=None):
        return super().run(argv, timeout, {"APT_CONFIG": self.path("/apt.conf"), "DPKG_ADMINDIR": self.path("/db")})


@needs_apt
def test_a_download_fills_apts_cache_and_changes_nothing_else(machine):
    root = machine.path("")
    machine.write("/apt.conf", f'Dir "{root}/";\nDir::State::status "{root}/db/status";\nAPT::Sandbox::User "root";\n')
    machine.write("/etc/apt/sources.list", f"deb [trusted=yes] copy:{root}/repository ./\n")
    machine.write("/repository/a.deb", "a")
    machine.write(
        "/repository/Packages",
        f"Package: libcuda1\nVersion: 2\nArchitecture: {ARCHITECTURE}\nFilename: ./a.deb\nSize: 1\n"
        f"SHA256: {hashlib.sha256(b'a').hexdigest()}\n",
    )
    machine.write("/db/status")
    Path(root, "var/cache/apt/archives/partial").mkdir(parents=True)

    def execute(_module, options):
        return ask(_Inside(root), **options)

    download_packages(execute, {**INSTALL, "packages": ["libcuda1=2"]})
    assert machine.read(f"/var/cache/apt/archives/libcuda1_2_{ARCHITECTURE}.deb") == "a"
    assert (machine.read("/db/status"), machine.listdir("/var/lib/apt/lists")) == ("", [])
    with pytest.raises(Refusal, match=r"package_install_failed.*Unable to locate"):
        download_packages(execute, {**INSTALL, "packages": ["nvidia-smi"]})
