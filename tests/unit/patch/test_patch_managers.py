"""What apt, dnf and zypper say of a whole update. apt is the real one; the other two's output is invented."""

from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.scratch import ScratchApt
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.updates import (
    simulate_update,
    tells_security,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.dnf import Dnf
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.zypper import Zypper

from tests.lab.apt.package import Package
from tests.lab.layout import ARCHITECTURE
from tests.support.real_apt import RealApt, needs_apt
from tests.support.rpm_planning import RpmMachine
from tests.support.updates import names

DNF_UPGRADE = """\
Dependencies resolved.
================================================================================
 Package            Arch     Version                     Repository        Size
================================================================================
Installing:
 kernel-core        x86_64   5.14.0-570.55.1.el9_6       baseos            18 M
Upgrading:
 glibc              i686     2.34-168.el9_6.23           baseos           1.9 M
 NetworkManager-config-server
                    noarch   1:1.52.0-9.el9_6            baseos            19 k
 rsyslog            x86_64   8.2412.0-1.el9              appstream        780 k
     replacing  rsyslog-logrotate.x86_64 8.2310.0-4.el9
Removing:
 kernel-core        x86_64   5.14.0-503.14.1.el9_5       @baseos           65 M
Skipping packages with broken dependencies:
 lustre-client      x86_64   2.15.7-1.el9                lustre           700 k

Transaction Summary
================================================================================
Install  1 Package
Upgrade  3 Packages
Remove   1 Package
Skip     1 Package
"""
ZYPPER_PATCH = """\
<stream><install-summary need-restart="0"><to-upgrade>
<solvable type="package" name="glibc" edition="2.38-14.32.1" edition-old="2.38-14.29.1" arch="x86_64"/>
</to-upgrade><to-install>
<solvable type="patch" name="openSUSE-SLE-15.6-2025-1" edition="1" arch="noarch"/>
<solvable type="package" name="kernel-default" edition="6.4.0-150600.23.73.1" arch="x86_64"/>
</to-install></install-summary></stream>
"""


@pytest.fixture
def rpm(tmp_path):
    return RpmMachine(tmp_path, "rocky", "9.6")


def test_dnfs_table_gives_updates_new_kernels_and_what_leaves(rpm):
    rpm.add_rpm("glibc", "2.34-168.el9_6.20", "i686")
    rpm.answers["dnf"] = Completed(1, DNF_UPGRADE, "Operation aborted.")
    simulation = Dnf(rpm).simulate_update(["kubelet"], security_only=True)
    assert simulation.kept_back == ["lustre-client"]
    assert simulation.changes == [
        Change("kernel-core-5.14.0-570.55.1.el9_6", None, "5.14.0-570.55.1.el9_6"),
        Change("glibc:i686", "2.34-168.el9_6.20", "2.34-168.el9_6.23"),
        Change("NetworkManager-config-server", None, "1.52.0-9.el9_6"),
        Change("rsyslog", None, "8.2412.0-1.el9"),
        Change("rsyslog-logrotate", "8.2310.0-4.el9", None),
        Change("kernel-core-5.14.0-503.14.1.el9_5", "5.14.0-503.14.1.el9_5", None),
    ]
    assert {"--assumeno", "--exclude=kubelet", "--security"} <= set(rpm.commands[0])


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Completed(0, "Dependencies resolved.\nNothing to do.\n"), ""),
        (Completed(1, "", "Error: Failed to download metadata"), "Error: Failed to download metadata"),
        (Completed(1, "Upgrade  3 Packages\n", "Operation aborted."), "dnf's table of changes cannot be read"),
    ],
)
def test_only_dnfs_own_word_means_that_nothing_is_due(rpm, answer, error):
    rpm.answers["dnf"] = answer
    assert Dnf(rpm).simulate_update([], security_only=False).error == error


def test_dnfs_download_outlasts_the_first_of_several_transactions(rpm):
    """Without keepcache, Base._finalize_base deletes all that was downloaded at the next transaction's end."""
    Dnf(rpm).prefetch(["lsof=2-1", "kernel-core-6-1=6-1"])
    assert "--setopt=keepcache=1" in rpm.commands[0]


def test_zypper_is_asked_with_locks_that_are_gone_afterwards(rpm, monkeypatch):
    def zypper(argv, **__):
        seen.append((argv, locks.read_text()))
        return Completed(102, ZYPPER_PATCH)

    seen, locks = [], Path(rpm.path("/etc/zypp/locks"))
    rpm.write("/etc/zypp/locks", "solvable_name: theirs\n")
    monkeypatch.setattr(rpm, "run", zypper)
    assert Zypper(rpm, rpm.path("")).simulate_update(["kube*"], security_only=True).changes == [
        Change("glibc", "2.38-14.29.1", "2.38-14.32.1"),
        Change("kernel-default", None, "6.4.0-150600.23.73.1"),
    ]
    ((argv, during),) = seen
    assert {"--dry-run", "--category=security"} <= set(argv)
    assert ("theirs" in during, "solvable_name: kube*" in during) == (True, True)
    assert locks.read_text() == "solvable_name: theirs\n"


class _Rooted(Host):
    def run(self, argv, timeout=60, env=None):
        return super().run(argv, timeout, {"APT_CONFIG": self.path("/apt.conf")})


@needs_apt
def test_apt_keeps_back_what_needs_a_kept_package_and_tells_fixes_that_a_later_update_has_too(machine, tmp_path):
    RealApt(machine, [])
    suites = {
        "one-security": [Package("openssl", "2"), Package("lsof", "1")],
        "one-updates": [
            *(Package(name, "3") for name in ("openssl", "lsof", "kubelet", "libnew")),
            Package("plugin", "3", depends=["kubelet (>= 3)"]),
            Package("meta", "3", depends=["libnew"]),
        ],
    }
    for suite, packages in suites.items():
        index = "\n".join(f"{each.control()}Filename: ./{each.name}.deb\nSize: 1\n" for each in packages)
        machine.write(f"/repository/dists/{suite}/main/binary-{ARCHITECTURE}/Packages", index)
    sources = (f"deb [trusted=yes] copy:{machine.path('/repository')} {suite} main\n" for suite in suites)
    machine.write("/etc/apt/sources.list", "".join(sources))
    stanzas = (Package(name, "1").control() for name in ("openssl", "lsof", "kubelet", "plugin", "meta"))
    status = (each.replace("\nVersion", "\nStatus: install ok installed\nVersion") for each in stanzas)
    machine.write("/var/lib/dpkg/status", "\n".join(status))
    (directory := tmp_path / "scratch").mkdir()
    scratch = ScratchApt(_Rooted(machine.path("")), str(directory))
    scratch.prepare()
    assert tells_security(scratch)
    assert names(simulate_update(scratch, ["kube*"], security_only=False).changes) == [
        "libnew",
        "lsof",
        "meta",
        "openssl",
    ]
    assert simulate_update(scratch, [], security_only=True).changes == [Change("openssl", "1", "3")]
    kept_back = [simulate_update(scratch, ["kube*", "openssl"], security_only=each).kept_back for each in (False, True)]
    assert kept_back == [["kubelet", "openssl", "plugin"], ["openssl"]]
