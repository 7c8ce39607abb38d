"""What becomes of the repositories, the stream and the locks. dnf's commands are noted and not run."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.backends import backend_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import observe_packages
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.managers import manager_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm import backend
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.change import Packages
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.dnf import STREAM_FILE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.transaction import Transaction

from tests.support.machine import Machine

LOCKS, LOCKED = "/etc/dnf/plugins/versionlock.list", "nvidia-driver-0:1-1.*\n"
INSTALL = Transaction(install=["nvidia-driver=2"], sources={"stream": "new"}, undo=["nvidia-modprobe"])
MODULE = SimpleNamespace(check_mode=False)


@pytest.fixture
def rocky(tmp_path, monkeypatch):
    machine = Machine(tmp_path, "rocky", "9.6")
    machine.answers["rpm"] = Completed(0, "nvidia-driver 0 1-1 x86_64\nnvidia-modprobe 0 2-1 x86_64\n")
    machine.answers["dnf"] = Completed(0)
    machine.write(LOCKS, LOCKED)
    machine.write(STREAM_FILE, "old")
    scratch = SimpleNamespace(prepare=lambda __: None, additions={STREAM_FILE: "new"}, keys=[])
    monkeypatch.setattr(backend, "scratch_copy", lambda __: nullcontext(scratch))
    monkeypatch.setattr(Packages, "write", lambda __, files: [machine.write(*each) for each in files.items()])
    return machine


def files(machine):
    return machine.read(STREAM_FILE), machine.read(LOCKS)


def test_an_install_changes_the_stream_and_lifts_the_lock(rocky):
    backend_of(MODULE, rocky).apply(INSTALL)
    assert (files(rocky), rocky.commands[-1][-2:]) == (("new", ""), ["install", "nvidia-driver-2"])


def test_a_failed_install_takes_both_back_and_removes_what_it_added(rocky):
    rocky.answers["dnf"] = Completed(1, stderr="No space")
    with pytest.raises(Refusal, match="No space NVIDIA's packages are removed again"):
        backend_of(MODULE, rocky).apply(INSTALL)
    assert (files(rocky), rocky.commands[-1]) == (("old", LOCKED), ["rpm", "--erase", "nvidia-modprobe-2-1.x86_64"])


def test_a_download_leaves_both_as_they_were(rocky):
    backend_of(MODULE, rocky).download(INSTALL)
    assert (files(rocky), "--downloadonly" in rocky.commands[-1]) == (("old", LOCKED), True)


def test_check_mode_only_shows_the_stream(rocky):
    diffs = backend_of(SimpleNamespace(check_mode=True), rocky).apply(INSTALL)
    assert (files(rocky), diffs[0]["after"], rocky.commands) == (("old", LOCKED), "new", [])


@pytest.mark.parametrize(
    ("release", "manager"),
    [("ID=amzn\nID_LIKE=fedora", "dnf"), ("ID=sles", "zypper"), ('ID=linuxmint\nID_LIKE="ubuntu debian"', "apt")],
)
def test_a_system_has_its_own_package_manager_or_its_parents(machine, release, manager):
    machine.write("/etc/os-release", release)
    assert manager_of(machine) == manager


def test_an_unknown_system_gets_no_package_manager(machine):
    machine.write("/etc/os-release", "ID=fedora")
    with pytest.raises(Refusal, match=r"os_unsupported.*fedora"):
        backend_of(MODULE, machine)
    assert (observe_packages(machine), machine.commands) == ([], [])
