import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.loading import Holder

from tests.support.machine import A100, KERNEL, P100
from tests.support.planning import DRIVER, TOOLKIT, codes, plan, refusal, steps, with_handler

ABSENT = {"host_driver_state": "absent"}


def written(planned):
    return {file["path"]: file["content"] for file in steps(planned)["files"]["write"]}


def test_a_converged_node_has_no_step_and_is_asked_nothing_more(member):
    planned = plan(member, DRIVER + TOOLKIT, loaded=with_handler(), configured=with_handler())
    assert (planned.now, planned.slot_stage, planned.findings, member.asked) == ([], None, [], 0)


def test_a_node_without_a_gpu_is_passed_over(debian):
    planned = plan(debian, DRIVER + TOOLKIT, as_root=False)
    assert (planned.now, planned.findings) == ([], [])


def test_a_gpu_node_needs_root(converged):
    refusal(plan(converged, DRIVER, as_root=False), "root_required")


def test_nothing_changes_when_the_repository_moves_on(converged):
    converged.offer("nvidia-open-kernel-dkms", "nvidia-smi", "libcuda1", version="590.1-1")
    converged.offer_toolkit("1.21.0-1")
    assert plan(converged, DRIVER + TOOLKIT).now == []


def test_another_pin_does_not_replace_a_working_driver(converged):
    planned = plan(converged, DRIVER, host_driver_branch=580)
    assert (planned.now, codes(planned)) == ([], ["driver_pin_differs"])


def test_every_driver_package_is_held_and_nothing_else(converged):
    for name in ("libcuda1:i386", "firmware-nvidia-gsp", "firmware-nvidia-graphics"):
        converged.machine.add_package(name)
    assert steps(plan(converged, DRIVER)) == {"hold": ["firmware-nvidia-gsp", "libcuda1:i386"]}
    assert plan(converged, DRIVER, host_driver_hold="No").now == []


@pytest.mark.parametrize("marker", ["/usr/bin/nvidia-uninstall", "/etc/dgx-release"])
def test_another_owners_driver_is_left_alone(converged, marker):
    converged.machine.write(marker)
    converged.machine.remove(paths.MODULES_AT_BOOT)
    converged.machine.add_package("libcuda1")
    assert plan(converged, DRIVER).now == []
    refusal(plan(converged, DRIVER, **ABSENT), "driver_owner_conflict")


def test_site_does_not_change_the_owner(converged):
    refusal(plan(converged, DRIVER, gpufleet_driver_owner="operator"), "driver_owner_conflict")


def test_an_operator_node_gets_the_blacklist_and_nothing_else(debian):
    debian.machine.add_device(A100, driver="nouveau")
    debian.machine.write(f"/boot/initrd.img-{KERNEL}")
    debian.machine.answers["update-initramfs"] = Completed(0)
    planned = plan(debian, DRIVER + TOOLKIT, gpufleet_driver_owner="operator")
    assert list(steps(planned)) == ["files", "initramfs"]
    assert "blacklist nouveau\n" in written(planned)[paths.NOUVEAU_BLACKLIST]
    assert codes(planned) == ["reboot_pending"]


def test_a_lost_gpu_is_no_reason_to_reinstall(converged):
    converged.machine.write(f"/sys/bus/pci/devices/{converged.machine.addresses[0]}/config", b"\xff" * 4)
    refusal(plan(converged, DRIVER + TOOLKIT, gpufleet_allow_reboot=True), "gpu_lost")


def test_the_inventorys_count_is_checked(converged):
    assert "is 2, but PCI shows 1" in refusal(plan(converged, DRIVER, host_driver_expected_gpus="2"), "gpu_lost")


def test_new_module_options_leave_a_reboot_that_later_runs_see(converged):
    options = {"host_driver_module_options": {"NVreg_RegistryDwords": "A=1;B=2", "nvidia_drm.modeset": True}}
    files = written(plan(converged, DRIVER, **options))
    assert list(files) == [paths.OPTIONS_CHANGED, paths.MODULE_OPTIONS]
    expected = ['options nvidia NVreg_RegistryDwords="A=1;B=2"', "options nvidia_drm modeset=1"]
    assert files[paths.MODULE_OPTIONS].splitlines()[1:] == expected
    for path, content in files.items():
        converged.machine.write(path, content)
    assert codes(plan(converged, DRIVER, **options)) == ["reboot_pending"]


def test_ubuntus_daemon_is_told_to_persist(converged):
    converged.machine.add_unit("nvidia-persistenced", "/usr/bin/nvidia-persistenced --no-persistence-mode --verbose")
    drop_in = steps(plan(converged, DRIVER))["persistence"]["drop_in"]["content"]
    assert "ExecStart=\nExecStart=/usr/bin/nvidia-persistenced --persistence-mode --verbose\n" in drop_in


def test_the_purge_takes_held_and_removed_packages_and_spares_the_rest(converged):
    converged.machine.add_package("libnvidia-compute-515:amd64", status="rc")
    for name in ("nvidia-system-core", "linux-image-6.8.0-1010-nvidia"):
        converged.machine.add_package(name)
    planned = plan(converged, DRIVER + TOOLKIT, **ABSENT)
    purge = steps(planned)["purge"]
    assert sorted(purge["packages"]) == [
        "libcuda1",
        "libnvidia-compute-515:amd64",
        "nvidia-open-kernel-dkms",
        "nvidia-persistenced",
        "nvidia-smi",
    ]
    assert purge["unload"]
    assert "/var/run/cdi/nvidia.yaml" in purge["files"]
    assert list(written(planned)) == [paths.NOUVEAU_BLACKLIST]


def test_a_purge_that_takes_other_packages_along_is_refused(converged):
    converged.also_purged = ["nvidia-cuda-toolkit"]
    assert "nvidia-cuda-toolkit" in refusal(plan(converged, DRIVER, **ABSENT), "purge_unsafe")


def test_a_driver_in_use_is_purged_only_on_a_drained_node(member):
    member.holders = [Holder("python3", 41, None, in_pod=True)]
    assert "purge" not in steps(plan(member, DRIVER, **ABSENT))
    planned = plan(member, DRIVER, gpufleet_allow_reboot=True, **ABSENT)
    assert ([step.name for step in planned.later], planned.slot_stage.name) == (["purge", "reboot"], "DRAINED")


def test_no_reboot_to_free_a_card_that_the_driver_cannot_run(converged):
    converged.machine.add_device(P100, driver="nouveau")
    refusal(plan(converged, DRIVER, gpufleet_allow_reboot=True), "driver_wrong_flavour")
