import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._sysext.images import DIRECTORIES

from tests.support.machine import A100, P100
from tests.support.planning import DRIVER, TOOLKIT, codes, refusal, steps
from tests.support.shell import ProbedMachine
from tests.support.sysext import BOOTED, GUARD, NEWER, OLDER, OPEN_595, OPEN_615

REBOOT = {"roles": ["node_maintenance"], "node_maintenance_state": "rebooted", "gpufleet_allow_reboot": True}
ALLOWED = {"gpufleet_allow_reboot": True, "gpufleet_allow_restart": True}


def is_converged(planned):
    return (planned.now, planned.later, codes(planned)) == ([], [], [])


def test_a_converged_node_is_asked_nothing_and_gets_no_package(working):
    assert is_converged(working.plan(DRIVER + TOOLKIT + GUARD))
    assert working.asked == 0


def test_the_package_roles_leave_a_bare_node_alone(bare):
    assert is_converged(bare.plan(DRIVER + TOOLKIT))
    assert bare.asked == 0


def test_a_toolkit_that_hides_nvidia_smi_is_named(working):
    del working.machine.answers["nvidia-smi"]
    assert "An old nvidia-container-toolkit extension" in refusal(working.plan(), "driver_incomplete")


def test_the_probe_sees_what_the_module_would(working):
    working.stage(OPEN_615, OLDER, "/run/extensions")
    working.machine.link(f"/etc/extensions/{OPEN_615}_{OLDER}.raw", "/dev/null")
    probed = ProbedMachine(working.machine).settle(lambda host: observe_node(host, 30), ahead=True)
    assert probed.sysext == observe_node(working.machine, 30).sysext
    assert [image.flavour for image in probed.sysext.masks] == [OPEN_615]


@pytest.mark.parametrize("version", [BOOTED, NEWER, OLDER])
@pytest.mark.parametrize("directory", DIRECTORIES)
def test_a_second_staged_flavour_is_refused(working, directory, version):
    working.stage(OPEN_615, version, directory)
    said = refusal(working.plan(**ALLOWED), "sysext_flavour_conflict")
    assert f"{OPEN_615} is staged as {directory}/{OPEN_615}_{version}.raw" in said


@pytest.mark.parametrize("name", [f"{OPEN_615}.raw", f"{OPEN_615}_1.sysext.raw", f"{OPEN_615}_1/usr/file"])
def test_every_form_of_image_counts(working, name):
    working.machine.write(f"/var/lib/extensions/{name}", "image")
    refusal(working.plan(), "sysext_flavour_conflict")


def test_a_second_enabled_or_merged_flavour_is_refused(working):
    working.enable(OPEN_615, top="/run")
    assert "enabled in /run/sysupdate.d" in refusal(working.plan(), "sysext_flavour_conflict")
    working.enable(OPEN_615, "no", "later.conf")
    assert is_converged(working.plan())
    working.merge(f"{OPEN_615}_{BOOTED}")
    assert f"{OPEN_615} is merged" in refusal(working.plan(), "sysext_flavour_conflict")


def test_naming_another_flavour_is_no_request_to_switch(working):
    assert "sysext_guard_switch=true" in refusal(
        working.plan(sysext_guard_flavour=OPEN_615, **ALLOWED), "sysext_flavour_conflict"
    )


def test_a_requested_reboot_is_guarded_too(working):
    assert [step.name for step in working.plan(**REBOOT).later] == ["reboot"]
    working.stage(OPEN_615)
    refusal(working.plan(**REBOOT), "sysext_flavour_conflict")


def test_two_versions_masks_and_other_extensions_are_no_conflict(working):
    machine = working.machine
    working.stage(OPEN_595, OLDER)
    working.stage("zfs")
    working.stage(OPEN_615)
    working.stage(OPEN_615, OLDER)
    machine.write(f"/etc/extensions/{OPEN_615}_{BOOTED}/file")
    machine.remove(f"/etc/extensions/{OPEN_615}_{BOOTED}/file")
    machine.link(f"/run/extensions/{OPEN_615}_{OLDER}.raw", "/dev/null")
    assert is_converged(working.plan())


def test_a_mask_hides_nothing_that_outranks_it(working):
    working.stage(OPEN_615, directory="/etc/extensions")
    working.machine.link(f"/run/extensions/{OPEN_615}_{BOOTED}.raw", "/dev/null")
    refusal(working.plan(), "sysext_flavour_conflict")


def test_a_masked_image_is_not_fetched_again(bare):
    bare.machine.link(f"/etc/extensions/{OPEN_595}_{BOOTED}.raw", "/dev/null")
    refusal(bare.plan(), "sysext_image_masked")


@pytest.mark.parametrize(
    "name",
    [
        *(f"{OPEN_615}_1.raw{end}" for end in (".zst", ".bak", "~", "\n")),
        *(f"{start}{OPEN_615}_1.raw" for start in (".#sysupdate", "zfs\n", "old ")),
        *(f"{OPEN_615}_1", "nvidia-open-$(reboot).raw", "nvidia-open-{{ 1 }}.raw", "nvidia-open-*.raw", "\udcff.raw"),
    ],
)
def test_files_that_systemd_would_not_merge_do_not_count(working, name):
    working.machine.write(f"/var/lib/extensions/{name}", "image")
    assert is_converged(working.plan())


def test_an_image_for_another_os_is_named(bare):
    bare.stage(OPEN_595, OLDER)
    bare.released = [NEWER]
    said = refusal(bare.plan(**ALLOWED), "sysext_image_mismatch")
    assert all(version in said for version in (BOOTED, OLDER, NEWER))


def test_a_forced_merge_or_another_kernel_is_a_mismatch(working):
    working.machine.write("/usr/lib/modules/6.1.0/extra/nvidia/nvidia.ko.zst")
    assert "for kernel 6.1.0" in refusal(working.plan(), "sysext_image_mismatch")
    working.merge(f"{OPEN_595}_{BOOTED}", OLDER)
    assert f"for OS {OLDER}" in refusal(working.plan(), "sysext_image_mismatch")


@pytest.mark.parametrize("released", [[BOOTED], None])
def test_an_update_without_a_driver_is_a_warning_and_no_reboot(working, released):
    working.install_os(NEWER, "+3")
    working.released = released
    planned = working.plan()
    assert (planned.now, codes(planned)) == ([], ["sysext_boot_without_driver"])
    assert f"The next boot starts OS {NEWER}" in refusal(working.plan(**REBOOT), "reboot_unsafe")


def test_an_update_that_used_up_its_tries_does_not_boot(working):
    working.install_os(NEWER, "+0-3")
    assert is_converged(working.plan())


def test_a_rollback_without_a_driver_is_a_warning_until_it_is_chosen(working):
    working.install_os(OLDER)
    assert f"A rollback starts OS {OLDER}" in str(working.plan().findings)
    assert (working.asked, len(working.plan(**REBOOT).later)) == (0, 1)
    working.machine.write(
        "/sys/firmware/efi/efivars/LoaderEntryOneShot-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f",
        b"\7\0\0\0" + f"bluefin-server-{OLDER}.efi\0".encode("utf-16-le"),
    )
    refusal(working.plan(**REBOOT), "reboot_unsafe")


def test_a_node_with_only_older_cards_is_refused(cardless):
    cardless.machine.add_device(P100)
    assert "Turing" in refusal(cardless.plan(), "driver_wrong_flavour")


def test_an_older_card_beside_a_newer_is_only_unused(working):
    old = working.machine.add_device(P100, driver="nouveau")
    planned = working.plan()
    assert (planned.now, codes(planned)) == ([], ["sysext_gpu_unused"])
    assert old in str(planned.findings)


def test_nouveau_is_a_warning_before_the_load_and_an_error_after(cardless):
    cardless.machine.add_device(A100, driver="nouveau")
    assert "nouveau_bound" in codes(cardless.plan())
    assert "merge" in steps(cardless.plan())
    cardless.stage(OPEN_595)
    cardless.merge(f"{OPEN_595}_{BOOTED}")
    cardless.machine.smi_fails(6, "No devices were found")
    refusal(cardless.plan(), "nouveau_bound")


def test_a_node_with_no_gpu_gets_nothing_and_has_no_fault(cardless):
    assert is_converged(cardless.plan(sysext_guard_flavour=OPEN_595))
    cardless.merge(f"{OPEN_595}_{BOOTED}", loads=False)
    assert is_converged(cardless.plan())


def test_a_node_does_not_return_to_service_without_its_driver(bare):
    bare.stage(OPEN_595)
    bare.merge(f"{OPEN_595}_{BOOTED}", loads=False)
    bare.machine.add_unit("nvidia-load", active="failed")
    bare.machine.write(IN_MAINTENANCE, json.dumps({"version": 1, "boot_id": "0", "gpus": [], "cut_off": []}))
    assert "nvidia-load failed" in refusal(bare.plan(DRIVER), "sysext_unit_failed")


@pytest.mark.parametrize("owner", ["host", "operator"])
def test_another_owner_cannot_be_asked_for(working, owner):
    refusal(working.plan(gpufleet_driver_owner=owner), "driver_owner_conflict")


@pytest.mark.parametrize("typed", ["595", "zfs", "nvidia-open-595; reboot", "../nvidia-open-595", ["nvidia-open-595"]])
def test_a_flavour_is_one_name(bare, typed):
    with pytest.raises(Exception, match=r"setting_invalid.*such as nvidia-open-595"):
        bare.plan(sysext_guard_flavour=typed)
