"""What rpm, dnf and zypper print and store.

The files in fixtures/ are the real programs' output for the lab's stand-in packages. The texts here are invented.
"""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import saved_files
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import (
    is_any_kernel,
    is_driver_package,
    observe_packages,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm import dnf, repositories, zypper
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.database import Rpm, version_order
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.locks import locks_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.leftovers import remove_dkms_leftovers

from tests.support.rpm_planning import RpmMachine

FIXTURES = Path(__file__).parent / "fixtures"
SMI = Rpm("nvidia-driver-cuda", "3", "580.95.05-1.el9", "x86_64")
LOCKS = "/etc/dnf/plugins/versionlock.list"
NARROW_TABLE = """\
Upgrading:
 libnvidia-ml      x86_64 3:580.95.05-1.el9 cuda-rhel9-x86_64              614 k
     replacing  nvidia-driver-NVML.x86_64 3:550.54.15-1.el9
Installing dependencies:
 kernel-core       x86_64 5.14.0-570.55.1.el9_6
                                            baseos                          18 M
 nvidia-driver-cuda-libs
                   i686   3:580.95.05-1.el9 cuda-rhel9-x86_64               49 M
Enabling module streams:
 nvidia-driver            580-open

Transaction Summary
"""


@pytest.fixture
def rocky(tmp_path):
    return RpmMachine(tmp_path, "rocky", "9.6")


def test_dnfs_table_shows_what_goes_and_what_changes():
    changes = dnf.parse_transaction((FIXTURES / "dnf-4.23-swap.txt").read_text(), [SMI])
    assert len(changes) == 7
    assert Change("nvidia-driver-cuda", "580.95.05-1.el9", "570.195.03-1.el9") in changes
    assert [change.name for change in changes if not change.new_version] == ["kmod-nvidia-open-dkms"]


def test_wrapped_rows_and_obsoleted_packages_are_seen():
    assert [(change.name, change.new_version) for change in dnf.parse_transaction(NARROW_TABLE, [])] == [
        ("libnvidia-ml", "580.95.05-1.el9"),
        ("kernel-core-5.14.0-570.55.1.el9_6", "5.14.0-570.55.1.el9_6"),
        ("nvidia-driver-cuda-libs:i686", "580.95.05-1.el9"),
        ("nvidia-driver-NVML", None),
    ]


def test_a_table_of_another_shape_is_not_taken_for_a_harmless_one(rocky):
    rocky.answers["dnf"] = Completed(1, "kernel-core | 5.14\nInstall  1 Package\n", "Operation aborted.")
    assert "cannot be read" in dnf.Dnf(rocky).simulate("install", ["dkms"]).error


def test_a_module_that_zypper_installs_and_removes_is_one_change():
    changes = zypper.parse_summary(Completed(0, (FIXTURES / "zypper-1.14-upgrade.xml").read_text()))
    assert [(change.old_version[:9], change.new_version[:9]) for change in changes] == [("580.95.05", "580.96.05")] * 3


@pytest.mark.parametrize(
    ("request_", "spelled"),
    [
        ("nvidia-driver-cuda=3:580.95.05-1.el9", "nvidia-driver-cuda-580.95.05-1.el9"),
        ("libnvidia-ml:i686=580.95.05", "libnvidia-ml-580.95.05-*.i686"),
        ("kernel-devel-5.14.0-570.el9=5.14.0-570.el9", "kernel-devel-5.14.0-570.el9"),
    ],
)
def test_requests_are_spelled_for_dnf(request_, spelled):
    assert dnf.spell(request_) == spelled


def test_versions_are_ordered_as_rpm_does():
    ordered = ["1.9.0-1", "1.18.0~rc.1-1", "1.18.0-1", "1.18.0-1.el9", "1.18.0-2", "1.18.0.1-1"]
    assert sorted([*ordered[3:], *ordered[2::-1]], key=version_order) == ordered


@pytest.mark.parametrize(
    ("lines", "held", "allows_590"),
    [
        ("# Added lock\nnvidia-driver-cuda-3:580.95.05-1.el9.*\n", True, False),
        ("3:nvidia-driver-cuda-580.95.05-1.el9.x86_64\n", True, False),
        ("nvidia-driver-cuda-3:580.95.05-1.el9.*\nnvidia-driver-cuda-3:580.105.08-1.el9.*\n", False, False),
        ("nvidia-driver-cuda-3:570.195.03-1.el9.*\n", False, False),
        ("!nvidia-driver-cuda-3:580.95.05-1.el9.*\nnvidia-driver-cuda-libs-3:580.95.05-1.el9.*\n", False, True),
    ],
)
def test_only_a_lock_on_the_installed_version_alone_is_a_hold(rocky, lines, held, allows_590):
    rocky.write(LOCKS, lines)
    rocky.add_rpm(SMI.name, SMI.version, epoch="3")
    assert [package.held for package in observe_packages(rocky)] == [held]
    assert locks_of(rocky).allows(SMI._replace(version="590.48.01-1.el9")) == allows_590


def test_a_hold_replaces_the_packages_own_locks_and_keeps_the_rest(rocky):
    rocky.write("/etc/dnf/plugins/versionlock.conf", "[main]\nlocklist = /etc/our.list\n")
    rocky.write("/etc/our.list", "# ours\nnvidia-driver-cuda-3:570.195.03-1.el9.*\nkubelet-0:1.34.3-1.*")
    assert locks_of(rocky).holding([SMI]) == "# ours\nkubelet-0:1.34.3-1.*\nnvidia-driver-cuda-3:580.95.05-1.el9.*\n"


def test_an_administrators_pattern_holds_under_zypper_and_is_never_lifted(tmp_path):
    machine, pattern = RpmMachine(tmp_path, "sles", "15.6"), "type: package\nsolvable_name: nvidia-comp*"
    machine.write("/etc/zypp/locks", pattern)
    compute, daemon = (Rpm(name, "0", "1-1", "x86_64") for name in ("nvidia-compute-G06", "nvidia-persistenced"))
    machine.write("/etc/zypp/locks", locks_of(machine).holding([compute, daemon]))
    locks = locks_of(machine)
    assert (locks.holds(compute), locks.holds(daemon), locks.text.count("solvable_name")) == (True, True, 2)
    assert locks.without([compute.name, daemon.name]).strip() == pattern


def test_the_drivers_packages_are_told_from_their_neighbours():
    driver = """kmod-nvidia-open-dkms nvidia-kmod-common nvidia-driver-cuda-libs libnvidia-gpucomp nvidia-libXNVCtrl
        xorg-x11-nvidia nvidia-fabric-manager libnvidia-nscq-570 nvidia-compute-G06 nvidia-common-G07
        nvidia-open-driver-G06-signed-cuda-kmp-default kernel-firmware-nvidia-gspx-G06-cuda"""
    others = """kernel-firmware-nvidia nvidia-gpu-firmware nvidia-release nvidia-gds nvidia-fs-dkms dkms cuda-toolkit
        nvidia-driver-assistant nvidia-driver-local-repo-rhel9-580.95.05 libnvidia-container1 nvme-cli"""
    assert [name for name in (driver + " " + others).split() if is_driver_package(name)] == driver.split()


def test_kernels_are_told_from_their_headers():
    kernels = ["kernel-5.14.0-570.el9", "kernel-64k-core-5.14.0-570.el9", "kernel6.12-6.12.46-66", "kernel-default"]
    others = ["kernel-64k-devel-5.14.0-570.el9", "kernel-headers", "kernel-default-devel", "kernel-srpm-macros"]
    assert list(filter(is_any_kernel, kernels + others)) == kernels


@pytest.mark.parametrize(
    ("options", "outcome"),
    [("repo_gpgcheck=1\ngpgcheck=0", "theirs"), ("enabled=0", None), ("gpgcheck=0", "rpm_repository_unsigned")],
)
def test_a_repository_that_the_node_has_is_reused_if_it_checks_signatures(rocky, options, outcome):
    rocky.write(
        "/etc/yum.repos.d/a.repo", f"[theirs]\nbaseurl=https://u:p@m.example/stable/rpm/$basearch/\n{options}\n"
    )
    (wanted,) = repositories.wanted_repositories({"toolkit_url": "http://m.example"}, os.uname().machine)
    try:
        found = repositories.declared_elsewhere(rocky, dnf.Dnf(rocky), wanted)
    except Refusal as refusal:
        found = refusal.findings[0].code
    assert found == outcome


def test_modules_that_dkms_forgot_go_from_rhels_places_too(rocky):
    for name in ("extra/nvidia.ko.xz", "extra/nvidia-fs.ko.xz"):
        rocky.write(f"/lib/modules/5.14/{name}")
    rocky.link("/lib/modules/5.15/weak-updates/nvidia.ko.xz", "../../5.14/extra/nvidia.ko.xz")
    remove_dkms_leftovers(rocky)
    assert rocky.glob("/lib/modules/*/*/*") == ["/lib/modules/5.14/extra/nvidia-fs.ko.xz"]


def test_a_file_that_a_purge_took_returns_with_its_selinux_context(tmp_path, monkeypatch):
    file, context = tmp_path / "nvidia.conf", b"system_u:object_r:our_own_t:s0\0"
    file.write_text("options nvidia\n")
    labels = {(str(file), "security.selinux"): context}
    monkeypatch.setattr(os, "getxattr", lambda *key: labels[key])
    monkeypatch.setattr(os, "setxattr", lambda path, name, value: labels.update({(path, name): value}))
    module = SimpleNamespace(
        selinux_enabled=lambda: True, selinux_default_context=lambda __: [], set_context_if_different=lambda *__: False
    )
    saved = saved_files.read_files([str(file)])
    file.unlink()
    labels.clear()
    saved_files.put_files(module, saved)
    assert (file.read_text(), list(labels.values())) == ("options nvidia\n", [context])


@pytest.mark.parametrize(("exempt", "through_proxy"), [("localhost, .example", True), ("localhost, 127.0.0.1", False)])
def test_zyppers_key_is_fetched_through_the_systems_proxy(tmp_path, monkeypatch, exempt, through_proxy):
    asked = []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    machine = RpmMachine(tmp_path, "sles", "15.6")
    machine.answers["rpm"] = Completed(0)
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        machine.write("/etc/sysconfig/proxy", f'PROXY_ENABLED="yes"\nHTTP_PROXY="{url}"\nNO_PROXY="{exempt}"\n')
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert zypper.Zypper(machine).trust(f"{url}/key.pub") == ""
    assert asked == [f"{url}/key.pub" if through_proxy else "/key.pub"]
