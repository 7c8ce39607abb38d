"""Boot a kernel once, on invented machines."""

from dataclasses import asdict
from functools import partial

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import KERNEL_PIN
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.boot_loader import (
    NEWEST,
    SAVED,
    observe_boot_loader,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.steps import choose_kernel, read_startup

from tests.support.booting import MODULE, NEW, OLD, Grub, SystemdBoot

NEWER = "6.8.0-11-generic"
RHEL = partial(Grub, default="saved", name="grub2", bls=True)
LOADERS = {
    "debian": Grub,
    "no submenu": partial(Grub, submenu=False),
    "saved": partial(Grub, default="saved"),
    "rhel": RHEL,
    "rhel 8 with uefi": partial(RHEL, menu="/etc/grub2-efi.cfg"),
    "suse on btrfs": partial(Grub, default="saved", name="grub2", storage="btrfs"),
    "systemd-boot": SystemdBoot,
}


@pytest.fixture(params=LOADERS)
def machine(request, tmp_path):
    return LOADERS[request.param](tmp_path)


def chooser(machine):
    loader = observe_boot_loader(machine, machine.kernel)
    assert loader.obstacle is None

    def choose(default, once=None, lasting=False):
        return choose_kernel(MODULE, machine, loader=asdict(loader), default=default, once=once, lasting=lasting)

    return choose


def on_trial(machine, release=NEW):
    choose, old = chooser(machine), machine.kernel
    choose(default=old)
    machine.install_kernel(release)
    choose(default=old, once=release)
    return choose


def test_the_new_kernel_boots_once_and_then_the_old_one_again(machine):
    assert observe_boot_loader(machine, OLD).falls_back
    on_trial(machine)
    assert [machine.reboot(), machine.reboot()] == [NEW, OLD]


def test_a_proven_kernel_stays_and_the_administrators_next_one_boots_too(machine):
    choose = on_trial(machine)
    machine.reboot()
    choose(default=NEW, lasting=True)
    assert (machine.reboot(), machine.exists(KERNEL_PIN)) == (NEW, False)
    machine.install_kernel(NEWER)
    assert machine.reboot() == NEWER


def test_going_back_forgets_the_trial_and_keeps_the_failed_kernel_from_booting(machine):
    on_trial(machine)(default=OLD, lasting=True)
    assert [machine.reboot(), machine.reboot()] == [OLD, OLD]


def test_a_later_patch_gets_past_the_pin_that_a_failed_one_left(machine):
    on_trial(machine)(default=OLD, lasting=True)
    choose = on_trial(machine, NEWER)
    assert machine.reboot() == NEWER
    choose(default=NEWER, lasting=True)
    assert (machine.reboot(), machine.exists(KERNEL_PIN)) == (NEWER, False)


def test_a_kernel_that_the_menu_lacks_is_refused(machine):
    with pytest.raises(Refusal, match=f"no entry for kernel {NEW}"):
        chooser(machine)(default=OLD, once=NEW)


def test_on_lvm_only_the_running_system_can_end_the_trial(tmp_path):
    machine = Grub(tmp_path, storage="lvm")
    assert not observe_boot_loader(machine, OLD).falls_back
    choose = on_trial(machine)
    assert [machine.reboot(), machine.reboot()] == [NEW, NEW]
    choose(default=OLD)
    assert machine.reboot() == OLD


def test_a_pin_that_another_file_overrides_is_refused(tmp_path):
    machine = Grub(tmp_path)
    machine.write("/etc/default/grub.d/zzz.cfg", "GRUB_DEFAULT=0\n")
    machine.install_kernel(NEW)
    with pytest.raises(Refusal, match=f"and yet {NEW} would boot next"):
        chooser(machine)(default=OLD)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("", NEWEST),
        ("GRUB_DEFAULT=", NEWEST),
        ("GRUB_DEFAULT=0 # the first", NEWEST),
        ("#GRUB_DEFAULT=saved", NEWEST),
        ('GRUB_DEFAULT="saved"', SAVED),
        ("  export GRUB_DEFAULT=saved", SAVED),
        ('GRUB_DEFAULT="1>2"', ""),
        ("GRUB_DEFAULT='Advanced options>Linux 6.8.0-9-generic'", ""),
    ],
)
def test_grubs_default_is_read_as_the_shell_reads_it(tmp_path, line, kind):
    machine = Grub(tmp_path)
    machine.write("/etc/default/grub", f"{line}\n")
    loader = observe_boot_loader(machine, OLD)
    assert (loader.kind, loader.obstacle is None) == (kind, bool(kind))


def test_a_kernel_from_outside_boot_is_an_obstacle(machine):
    machine.remove(f"/boot/vmlinuz-{OLD}")
    assert "not in /boot" in (observe_boot_loader(machine, OLD).obstacle or "")


def test_a_bootctl_that_cannot_list_its_entries_is_an_obstacle_before_any_change(tmp_path):
    assert "bootctl" in (observe_boot_loader(SystemdBoot(tmp_path, lists_json=False), OLD).obstacle or "")


def test_the_startup_tells_of_a_requested_reboot_and_of_the_running_kernels_headers(tmp_path):
    machine = Grub(tmp_path)
    for expected in (False, True):
        startup = read_startup(MODULE, machine)["startup"]
        assert (startup["reboot_requested"], startup["has_headers"]) == (expected, expected)
        machine.write("/run/reboot-required")
        machine.write(f"/lib/modules/{OLD}/build/Makefile")
