"""A fleet of Bluefin Server and Debian nodes, beyond what molecule's scenario shows. The tests build on each other."""

import json

import pytest

from tests.lab import bluefin
from tests.lab.bluefin import BOOTED, FLAVOUR, NEWER, OTHER_FLAVOUR
from tests.support.audit import checked, codes
from tests.support.fleet import REBOOT, RESTART, is_cordoned, prove, role_playbook, run
from tests.support.sysext_lab import LIMIT, merged_drivers, place, refused, state

PROFILE = "sysext"
pytestmark = pytest.mark.slow


@pytest.fixture
def node(lab):
    return lab.node("gpu2")


def test_check_mode_plans_and_changes_nothing(lab, node):
    before = state(node)
    assert f"Fetch {FLAVOUR} for OS {BOOTED}" in run(lab, "site", LIMIT, RESTART, "--check").text
    assert state(node) == before


def test_a_newer_release_is_not_installed_for_its_driver(lab, node):
    bluefin.publish(lab.archive, NEWER)
    try:
        refused(lab, "sysext_fetch_failed", RESTART, REBOOT)
    finally:
        bluefin.publish(lab.archive, BOOTED)


def test_a_mixed_fleet_is_prepared_handed_over_and_verified(lab, node):
    run(lab, "site", RESTART)
    run(lab, "handoff")
    values = json.loads(lab.kubectl("get", "clusterpolicies", "-o", "json").stdout)["items"][0]["spec"]
    assert [values[part]["enabled"] for part in ("driver", "toolkit", "cdi")] == [False, False, True]
    assert "isolat" not in prove(lab)
    node.run("grep 'when-unprivileged = false' /etc/nvidia-container-runtime/config.toml")


def test_the_audit_names_a_second_flavour_and_nothing_else(lab, node, tmp_path):
    image = f"/etc/extensions/{OTHER_FLAVOUR}_{BOOTED}"
    place(node, bluefin.driver_image(OTHER_FLAVOUR, BOOTED), image)
    try:
        refused(lab, "sysext_flavour_conflict", f"-eaudit_report_dir={tmp_path}", playbook="audit")
    finally:
        node.run(f"rm -r {image}")
    entry = checked(json.loads((tmp_path / "report.json").read_text()))["nodes"]["gpu2"]
    assert (codes(entry), entry["layers"]["driver"]["owner"]) == (["sysext_flavour_conflict"], "sysext")


def test_the_probe_works_without_pipelining_and_its_output_is_never_shown(lab):
    outcome = run(lab, "site", LIMIT, "-vvv", "-eansible_pipelining=false")
    assert (outcome.changed, "bash -s" in outcome.text, "gpufleet<" in outcome.text) == (0, True, False)


def test_the_node_is_drained_and_restored_on_request(lab, node, tmp_path):
    playbook = role_playbook(tmp_path, "node_maintenance")
    run(lab, playbook, LIMIT, "-enode_maintenance_state=drained")
    assert is_cordoned(lab, node)
    run(lab, playbook, LIMIT, "-enode_maintenance_state=in_service")
    assert not is_cordoned(lab, node)


def test_the_role_alone_sets_the_stricter_device_access_once(lab, node, tmp_path):
    arguments = (role_playbook(tmp_path, "sysext_guard"), "-esysext_guard_strict_devices=true")
    node.run("rm -rf /etc/nvidia-container-runtime")
    assert [run(lab, *arguments).changed for __ in range(2)] == [1, 0]
    node.run("grep 'when-unprivileged = false' /etc/nvidia-container-runtime/config.toml")
    node.run("rm -r /etc/nvidia-container-runtime")


def test_migrate_refuses_the_node(lab):
    refused(lab, "migration_unsupported", REBOOT, playbook="migrate")


def test_the_cause_of_a_missing_handler_is_named_and_mended(lab, node):
    node.run("sed -i 's/^imports/#&/' /etc/containerd/config.toml; systemctl restart containerd")
    for playbook in ("verify", "audit"):
        refused(lab, "sysext_import_missing", playbook=playbook)
    node.run("sed -i 's/^#imports/imports/' /etc/containerd/config.toml")
    run(lab, "site", LIMIT, RESTART)
    assert "UUID: GPU-" in lab.run_gpu_pod(node)


def test_the_toolkit_is_updated_on_request_and_the_os_is_not(lab, node):
    bluefin.publish(lab.archive, NEWER)
    run(lab, "site", LIMIT, RESTART, "-esysext_guard_toolkit_update=true")
    assert bluefin.TOOLKITS[NEWER] in node.run("nvidia-ctk --version").stdout
    assert node.run("ls /boot/EFI/Linux").stdout.split() == [f"bluefin-server-{BOOTED}.efi"]


def test_the_enabled_feature_brings_the_driver_with_an_os_update(node):
    node.run("/usr/lib/systemd/systemd-sysupdate update")
    node.reboot()
    assert merged_drivers(node) == [f"{FLAVOUR}_{NEWER}"]


def test_the_driver_is_removed_under_a_drain(lab, node):
    run(lab, "site", LIMIT, REBOOT, "-esysext_guard_state=absent")
    assert node.run("find /var/lib/extensions /var/lib/gpufleet/sysext /proc/driver -mindepth 1").stdout == ""
    assert (merged_drivers(node), is_cordoned(lab, node)) == ([], False)


def test_another_os_without_python_gets_one_message(lab):
    outcome = run(lab, "site", "--limit=gpu1", "-eansible_python_interpreter=/usr/bin/gone", rc=2)
    assert "[python_missing] debian 13 has no usable Python" in outcome.text
