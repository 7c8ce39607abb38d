"""In order: each test starts from the node that the one before it left."""

import pytest

from tests.lab import bluefin
from tests.lab.bluefin import BOOTED, FLAVOUR, NEWER, OTHER_FLAVOUR
from tests.support.fleet import REBOOT, RESTART, is_cordoned, run
from tests.support.sysext_lab import LIMIT, merged_drivers, place, refused

SWITCH = (f"-esysext_guard_flavour={OTHER_FLAVOUR}", "-esysext_guard_switch=true", REBOOT)


@pytest.fixture
def node(lab):
    return lab.node("gpu2")


def test_a_pod_sees_its_gpu_on_both_kinds_of_node(lab, node):
    assert node.run("command -v python3 python apt-get dpkg", check=False).stdout == ""
    assert merged_drivers(node) == [f"{FLAVOUR}_{BOOTED}"]
    assert [lab.run_gpu_pod(each).count("UUID: GPU-") for each in lab.gpu_nodes] == [1, 1]


def test_a_node_with_no_gpu_gets_nothing(lab):
    found = lab.node("cpu1").run("ls -d /etc/sysupdate.d /var/lib/extensions/* /run/extensions", check=False)
    assert found.stdout == ""


def test_a_second_flavour_is_refused_before_it_merges(lab, node):
    image = f"/etc/extensions/{OTHER_FLAVOUR}_{NEWER}"
    place(node, bluefin.driver_image(OTHER_FLAVOUR, NEWER), image)
    try:
        assert f"staged as {image}" in refused(lab, "sysext_flavour_conflict", RESTART, REBOOT)
    finally:
        node.run(f"rm -r {image}")


def test_a_flavour_that_cannot_be_fetched_leaves_the_old_one(lab, node):
    place(node, bluefin.feature_files(OTHER_FLAVOUR, "/etc"))
    refused(lab, "sysext_fetch_failed", *SWITCH, f"-esysext_guard_source_url={bluefin.URL}/none/")


def test_a_switch_drains_and_reboots_and_never_merges_two(lab, node):
    boot = node.boot_id()
    run(lab, "site", LIMIT, *SWITCH)
    assert node.boot_id() != boot
    assert merged_drivers(node) == node.run("ls /var/lib/extensions").stdout.split() == [f"{OTHER_FLAVOUR}_{BOOTED}"]
    assert bluefin.DRIVERS[OTHER_FLAVOUR] in node.run("cat /proc/driver/nvidia/version").stdout
    assert not is_cordoned(lab, node)
    assert node.run("ls /var/lib/gpufleet").stdout.split() == ["gpus.json", "origin-extensions.json", "sysext"]
    assert "UUID: GPU-" in lab.run_gpu_pod(node)


def test_an_image_for_another_os_is_named_and_the_right_one_fetched(lab, node):
    node.run(f"touch /boot/EFI/Linux/bluefin-server-{NEWER}.efi")
    node.reboot()
    assert merged_drivers(node) == []
    assert f"OS {NEWER} is booted" in refused(lab, "sysext_image_mismatch", RESTART)
    run(lab, "site", LIMIT, RESTART, f"-esysext_guard_source_url={bluefin.URL}/{NEWER}/")
    assert merged_drivers(node) == [f"{OTHER_FLAVOUR}_{NEWER}"]
    assert "UUID: GPU-" in lab.run_gpu_pod(node)
