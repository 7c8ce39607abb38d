"""Which packages and holds retire takes for ours, on an invented host."""

from contextlib import nullcontext

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import KERNEL_PIN
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import additions
from ansible_collections.gpufleet.nvidia.plugins.module_utils._retire import ledger

from tests.support.machine import A100

DRIVER, TOOLKIT = {"nvidia-dkms-580", "nvidia-utils-580"}, {"nvidia-container-toolkit"}


def test_all_that_site_has_installed_goes_and_what_came_since_stays(host):
    host.operate("install", [*DRIVER, *TOOLKIT, "dkms"], hold=DRIVER)
    host.installed |= {"lsof", "nvidia-firmware-580-580.2"}
    assert (host.retire().reboot.is_due, host.installed, host.held) == (True, {"bash", "lsof"}, set())
    assert host.plan().lines == []


def test_a_driver_from_before_stays_and_loses_only_our_holds_and_additions(host):
    host.installed |= DRIVER
    host.held = {"nvidia-dkms-580"}
    host.operate("install", ["nvidia-persistenced"], hold=DRIVER)
    assert (host.retire().reboot.is_due, host.installed, host.held) == (False, {"bash", *DRIVER}, {"nvidia-dkms-580"})


def test_a_driver_and_a_toolkit_from_before_stay_theirs_through_a_migration_and_its_rollback(host):
    host.installed |= DRIVER | TOOLKIT
    host.held = DRIVER | TOOLKIT
    host.operate("remove_driver", remove=DRIVER | TOOLKIT)
    host.operate("reinstall", DRIVER | TOOLKIT, hold=DRIVER | TOOLKIT)
    host.retire()
    assert (host.installed, host.held) == ({"bash", *DRIVER, *TOOLKIT}, DRIVER | TOOLKIT)


def test_our_toolkit_beside_their_driver_is_still_ours_after_a_rollback(host):
    host.installed |= DRIVER
    host.operate("install", TOOLKIT, hold=DRIVER)
    host.operate("remove_driver", remove=DRIVER | TOOLKIT)
    host.operate("reinstall", DRIVER | TOOLKIT, hold=DRIVER)
    host.retire()
    assert (host.installed, host.held) == ({"bash", *DRIVER}, set())


@pytest.mark.parametrize("operation", ["upgrade", "update_driver", "undo_patch"])
@pytest.mark.parametrize("is_ours", [True, False])
def test_what_a_new_version_brings_is_whose_the_driver_is(host, operation, is_ours):
    host.operate("install", DRIVER) if is_ours else host.installed.update(DRIVER)
    new = {"linux-modules-nvidia-580-6.8.0-50-generic", "linux-headers-6.8.0-50-generic"}
    host.operate(operation, new)
    host.retire()
    assert host.installed == ({"bash"} if is_ours else {"bash", *DRIVER, *new})


def test_a_kernel_that_came_with_the_driver_stays_with_all_its_modules(host):
    kernel = {f"linux-{part}-6.8.0-50-generic" for part in ("image", "modules", "modules-extra")}
    host.operate("install", ["linux-modules-extra-6.8.0-45-generic"])
    host.operate("install", DRIVER | kernel)
    host.retire()
    assert host.installed == {"bash", *kernel}


def test_our_driver_is_unloaded_also_where_a_leftover_was_there_first(host):
    host.installed.add("nvidia-settings")
    host.operate("install", DRIVER)
    assert (host.retire().reboot.is_due, host.installed) == (True, {"bash", "nvidia-settings"})


def test_the_modules_of_a_runfile_outlast_the_purge_of_our_last_package(host):
    host.operate("install", ["nvidia-persistenced"])
    host.write(module := f"/lib/modules/{host.kernel}/updates/dkms/nvidia.ko")
    host.retire()
    assert (host.installed, host.exists(module)) == ({"bash"}, True)


def test_after_a_killed_install_only_gpu_packages_are_taken_for_ours(host):
    ledger.begin_change(host.module, host)
    host.installed |= {*DRIVER, "lsof"}
    host.retire()
    assert host.installed == {"bash", "lsof"}


def test_a_purge_that_would_take_other_packages_is_refused(host):
    host.operate("install", DRIVER)
    host.archive.also_purged = ["my-trainer"]
    with pytest.raises(Refusal, match="my-trainer"):
        host.plan()


def test_what_others_have_come_to_need_stays_and_our_signing_key_goes(host, monkeypatch):
    host.operate("install", [*DRIVER, "gcc", "mokutil", key := "gpg-pubkey-0123abcd"])
    simulate = host.archive._simulate
    monkeypatch.setattr(host.archive, "_simulate", lambda *words: simulate(*words, *["theirs"] * ("gcc" in words)))
    planned = host.plan()
    assert set(planned.steps["packages"]["remove"]) == {*DRIVER, "mokutil", key}
    assert "gcc came with the driver" in str(planned.warnings)


@pytest.mark.parametrize(("source", "ours"), [(additions.NVIDIA_FILE, DRIVER), (additions.TOOLKIT_FILE, TOOLKIT)])
@pytest.mark.parametrize("came_later", [False, True])
def test_without_a_record_only_what_came_from_a_source_of_ours_goes(host, source, ours, came_later):
    host.write(source)
    host.installed |= ours
    if came_later:
        host.operate("install")
    host.installed |= DRIVER | TOOLKIT
    assert "An older release" in str(host.retire().warnings)
    assert host.installed == {"bash", *DRIVER, *TOOLKIT} - ours


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_driver_that_stays_is_not_rebooted_into_a_kernel_without_its_module(host, is_ours):
    host.add_device(A100, driver="nvidia")
    host.working_driver()
    host.add_kernel("6.12.99+deb13-amd64")
    host.operate("install", DRIVER) if is_ours else host.installed.update(DRIVER)
    host.operate("install", TOOLKIT)
    with nullcontext() if is_ours else pytest.raises(Refusal, match=r"reboot_unsafe.*6\.12\.99.* no NVIDIA module"):
        assert host.plan().reboot.is_due


def test_the_pin_that_keeps_a_failed_kernel_from_booting_stays(host):
    host.operate("install", DRIVER)
    host.write(KERNEL_PIN, "GRUB_DEFAULT='invented'\n")
    assert any(KERNEL_PIN in each.message for each in host.retire().warnings)
    assert (host.exists(KERNEL_PIN), host.plan().lines) == (True, [])
