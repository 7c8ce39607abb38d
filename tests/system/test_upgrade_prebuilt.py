"""upgrade and rollback with Ubuntu's prebuilt modules, each of which fits one kernel and one driver."""

import pytest

from tests.support.fleet import REBOOT, RESTART, run
from tests.support.hgx import releases
from tests.support.migration import software

pytestmark = pytest.mark.slow
PROFILE = "ubuntu"
ONE = (REBOOT, "--limit=gpu2")
SAME_TOOLKIT = "-econtainer_toolkit_version=1.19.1"
MODULES = "linux-modules-nvidia-580-server"
PERSISTENT = "nvidia-smi --query-gpu=persistence_mode --format=csv,noheader"


@pytest.fixture(scope="module")
def prepared(lab):
    node = lab.node("gpu2")
    node.run("apt-get update -qq; apt-get install -y linux-image-generic-hwe-24.04; dpkg --purge linux-image-generic")
    run(lab, "site", *ONE, RESTART, SAME_TOOLKIT, "-ehost_driver_branch=580", "-ehost_driver_modules=prebuilt")
    node.run(f"dpkg --status {MODULES}-generic-hwe-24.04")
    return node


@pytest.fixture
def node(lab, prepared):
    yield prepared
    lab.archive.reset()


def plan(lab, *arguments, rc=0):
    return " ".join(run(lab, "upgrade", *ONE, "--check", *arguments, rc=rc).text.split())


def test_a_new_kernel_in_the_archive_does_not_stop_the_toolkits_upgrade(lab, node):
    lab.archive.publish_newer_kernel()
    text = plan(lab)
    assert ("Change the toolkit from 1.19.1" in text, "linux-" in text) == (True, False)


def test_a_driver_that_needs_a_new_kernel_waits_and_no_advice_leads_to_a_boot_without_it(lab, node):
    lab.archive.publish_newer_kernel()
    lab.archive.publish_newer_driver()
    text = plan(lab)
    assert ("Change the toolkit" in text, "Change the driver" in text, "[driver_waits]" in text) == (True, False, True)
    assert "host_driver_modules=dkms" in plan(lab, SAME_TOOLKIT, rc=2)
    assert "to 580.160.03" in plan(lab, SAME_TOOLKIT, "-ehost_driver_modules=dkms")


def test_an_hwe_node_without_dpkg_repack_goes_to_a_new_driver_and_back(lab, node):
    node.run("apt-get update -qq; apt-get install -y --allow-downgrades dpkg-repack=1.52")
    before = software(node)
    node.run("dpkg --purge dpkg-repack; apt-get clean")
    lab.archive.publish_newer_driver()
    assert "Install dpkg-repack" in run(lab, "upgrade", *ONE, SAME_TOOLKIT).text
    assert releases(node) == {"580.160.03"}
    assert node.run("dpkg-query -W 'nvidia-firmware-*' | awk '$2' | wc -l").stdout == "1\n"
    run(lab, "rollback", *ONE)
    assert software(node) == before


def test_persistence_mode_outlasts_a_change_of_branch_and_site_restores_a_lost_user(lab, node):
    run(lab, "upgrade", *ONE, SAME_TOOLKIT, "-ehost_driver_branch=535")
    assert node.run(PERSISTENT).stdout == "Enabled\n"
    run(lab, "rollback", *ONE)
    assert node.run(PERSISTENT).stdout == "Enabled\n"
    node.run("systemctl stop nvidia-persistenced; userdel nvidia-persistenced")
    run(lab, "site", *ONE, SAME_TOOLKIT)
    assert node.run(PERSISTENT).stdout == "Enabled\n"


def test_a_kernel_that_is_installed_and_boots_next_gets_the_new_drivers_modules(lab, node):
    release = lab.archive.publish_newer_kernel().lower()
    lab.archive.publish_newer_driver()
    node.run(f"apt-get update -qq; apt-get install -y linux-image-{release}")
    assert f"{MODULES}-{release}=" in plan(lab)
    # apt is then content to remove the old modules and install none.
    node.run(f"apt-mark unhold $(apt-mark showhold); dpkg --purge {MODULES}-generic-hwe-24.04")
    assert f"{MODULES}-{release}=" in plan(lab)
