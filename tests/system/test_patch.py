"""patch on Debian, whose modules DKMS builds. The tests follow one another on one node."""

import json

import pytest

from tests.support.fleet import RESTART, fingerprint, pod_spec, run, start
from tests.support.migration import software
from tests.support.patching import await_gpus, patch, versions

pytestmark = pytest.mark.slow
LUSTRE = """
mkdir /usr/src/lustre-550.163.01
printf 'BUILT_MODULE_NAME[0]=lustre\\nDEST_MODULE_NAME[0]=lustre\\n' >/usr/src/lustre-550.163.01/dkms.conf
dkms install lustre/550.163.01; modprobe lustre
"""
UPDATER = "printf '[Service]\\nType=oneshot\\nExecStart=/bin/true\\n' >/run/systemd/system/apt-daily-upgrade.service"


@pytest.fixture(scope="module")
def node(lab):
    node = lab.node("gpu1")
    node.run("apt-get update -qq; apt-get install -y lsof cri-tools; apt-mark auto lsof")
    run(lab, "site", RESTART, "--limit=gpu1")
    run(
        lab,
        "handoff",
        RESTART,
        "--limit=gpu1",
        "-eoperator_handoff_allow_partial=true",
        "-eoperator_handoff_stack=device_plugin",
    )
    await_gpus(node)
    return node


def test_an_update_that_needs_no_reboot_spares_kubernetes_and_is_done_once(lab, node):
    lab.archive.publish(newer_packages=True)
    before, boot = fingerprint(node), node.boot_id()
    plan = run(lab, "patch", "--limit=gpu1", "--check").text
    assert ("Update 1 package: lsof from 1.0-1 to 1.1-1" in plan, "No reboot" in plan) == (True, True)
    assert fingerprint(node) == before
    patch(lab, node, ends="patched")
    assert node.run("dpkg-query -W cri-tools lsof; apt-mark showauto lsof").stdout.split()[1:] == [
        "1.0-1",
        "lsof",
        "1.1-1",
        "lsof",
    ]
    assert (patch(lab, node, ends="nothing to do: up to date").changed, node.boot_id()) == (0, boot)


def test_a_kernel_for_which_a_module_in_use_does_not_build_is_never_booted(lab, node):
    node.run(LUSTRE)
    release, before, boot = lab.archive.publish_newer_kernel(), software(node), node.boot_id()
    node.break_dkms(only=f"lustre {release}")
    assert "lustre" in patch(lab, node, ends="FAILED, rolled back").text
    assert (software(node), node.boot_id()) == (before, boot)
    node.break_dkms(False)
    node.run("rmmod lustre; dkms remove lustre/550.163.01 --all; rm -r /usr/src/lustre-*")


def test_a_module_that_builds_and_does_not_load_brings_the_old_kernel_and_driver_back(lab, node):
    lab.archive.publish_newer_driver()
    release, before, old = lab.archive.publish_newer_kernel(), software(node), versions(node)
    node.reject_module(release)
    assert "[driver_load_failed]" in patch(lab, node, ends="FAILED, rolled back").text
    assert (software(node), versions(node)) == (before, old)
    node.reject_module(None)


def test_kernel_and_driver_move_together_while_kured_and_the_updater_are_kept_off(lab, node, tmp_path):
    release = lab.archive.publish_newer_kernel()
    lab.archive.publish_newer_driver()
    start(lab, "DaemonSet", "kured", pod_spec(nodeSelector={"kubernetes.io/hostname": "worker-3"}))
    node.run(UPDATER.replace("/run/", "/etc/"))
    look = {
        "ansible.builtin.shell": "systemctl start apt-daily-upgrade; "
        "systemctl show -p ConditionResult apt-daily-upgrade >/root/seen"
    }
    lock = {
        "ansible.builtin.shell": f"kubectl get daemonset kured -o json >{tmp_path}/kured",
        "delegate_to": "localhost",
    }
    (tmp_path / "hook.yml").write_text(json.dumps([look, {**lock, "become": False}]))
    text = patch(lab, node, f"-enode_migration_before_uncordon={tmp_path}/hook.yml", ends="patched, rebooted").text
    assert f"to {release}" in text
    assert versions(node) == (release, "550.164.01")
    assert node.run("cat /root/seen").stdout == "ConditionResult=no\n"
    assert "gpufleet/worker-1" in (tmp_path / "kured").read_text()
    assert "gpufleet/" not in lab.kubectl("get", "daemonset", "kured", "-o", "json").stdout
    node.reboot()
    assert (node.kernel(), node.run("ls /etc/default/grub.d 2>/dev/null || true").stdout) == (release, "")
    assert run(lab, "site", "--limit=gpu1").changed == 0
