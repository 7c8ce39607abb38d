import os

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.smi import parse_smi
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.versions import Module, loaded_module

from tests.support.machine import A100, B200, P100

OLD, NEW = "570.124.04", "570.124.06"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 570.124"


def ask(machine, state=None, check_mode=False):
    return ensure_state(machine, state, 30, check_mode=check_mode)


def codes(result):
    return [finding["code"] for finding in result["findings"]]


@pytest.fixture
def working(machine):
    machine.add_device(A100)
    machine.add_device(A100)
    machine.working_driver(OLD)
    machine.add_package("nvidia-open-kernel-dkms")
    return machine


def test_a_working_driver(working):
    result = ask(working)
    assert (result["owner"], result["health"], result["flavour"], result["findings"]) == (
        "packages",
        "healthy",
        "open",
        [],
    )
    assert result["loaded_version"] == result["disk_version"] == result["library_version"] == OLD
    assert [gpu["address"] for gpu in result["gpus"]] == working.addresses


def test_packages_alone_are_no_driver(machine):
    machine.add_device(A100)
    machine.add_package("nvidia-driver-535", status="rc")
    machine.add_package("nvidia-settings")
    assert (ask(machine)["owner"], ask(machine)["health"]) == ("none", "absent")


def test_no_gpu(machine):
    assert (ask(machine)["health"], ask(machine, "loaded")["changed"]) == ("no_gpu", False)


@pytest.mark.parametrize(
    ("marker", "owner"),
    [
        ("/usr/bin/nvidia-uninstall", "runfile"),
        ("/etc/dgx-release", "vendor"),
        ("/usr/lib/extension-release.d/extension-release.nvidia-open-595_1", "sysext"),
        ("/run/nvidia/driver/usr/bin/nvidia-smi", "operator"),
        ("/run/nvidia/driver/left-over", "packages"),
    ],
)
def test_owner(working, marker, owner):
    working.write(marker)
    assert ask(working)["owner"] == owner


def test_a_vgpu_guest_driver_is_the_vendors_only_while_installed(working):
    working.add_package("nvidia-linux-grid-535", status="rc")
    assert ask(working)["owner"] == "packages"
    working.add_package("nvidia-linux-grid-535")
    assert ask(working)["owner"] == "vendor"


def test_the_operators_driver_is_judged_inside_its_root(machine):
    address = machine.add_device(A100)
    machine.load_module(NEW)
    machine.write("/run/nvidia/driver/usr/bin/nvidia-smi")
    inside = "chroot /run/nvidia/driver"
    machine.answers[f"{inside} ldconfig -p"] = Completed(0, "\tlibcuda.so.1 (libc6,x86-64) => /usr/lib/libcuda.so.1")
    machine.answers[f"{inside} readlink -e /usr/lib/libcuda.so.1"] = Completed(0, f"/usr/lib/libcuda.so.{NEW}\n")
    machine.answers["chroot"] = Completed(0, f"0000{address}, {NEW}, NVIDIA A100")
    result = ask(machine)
    assert (result["owner"], result["health"], result["library_version"]) == ("operator", "healthy", NEW)
    assert codes(ask(machine, "unloaded")) == ["driver_owner_conflict"]


def test_a_node_whose_driver_pod_is_starting_is_still_the_operators(machine):
    machine.add_device(A100)
    machine.write("/var/log/pods/gpu-operator_nvidia-driver-daemonset-x7k2p_1234/nvidia-driver-ctr/0.log")
    assert (ask(machine)["owner"], ask(machine)["health"]) == ("operator", "not_loaded")
    machine.write("/var/lib/kubelet/pods/another-pod/etc-hosts")
    assert ask(machine)["owner"] == "none"


def test_files_that_agree_with_each_other_need_a_reboot(working):
    working.install_module(NEW)
    working.install_libraries(NEW)
    working.smi_fails(18, MISMATCH)
    result = ask(working)
    assert (result["health"], result["reboot_required"]) == ("reboot_needed", True)
    assert (result["loaded_version"], result["disk_version"], result["library_version"]) == (OLD, NEW, NEW)


def test_files_that_disagree_are_a_broken_install(working):
    working.install_libraries(NEW)
    working.smi_fails(18, MISMATCH)
    assert (ask(working)["health"], ask(working)["reboot_required"]) == ("version_mismatch", False)


def test_a_module_for_the_next_kernel_alone_needs_a_reboot(working):
    working.add_kernel("6.12.100+deb13-amd64")
    working.install_module(NEW, kernel="6.12.100+deb13-amd64")
    working.install_libraries(NEW)
    working.smi_fails(18, MISMATCH)
    assert ask(working)["health"] == "reboot_needed"


def test_no_module_for_this_kernel(machine):
    machine.add_device(A100)
    machine.install_libraries(OLD)
    machine.smi_fails(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.")
    result = ask(machine, "loaded")
    assert (result["failed"], result["health"]) == (True, "no_module")
    assert machine.kernel in result["msg"]


def test_a_newer_kernel_without_a_module_is_a_warning(working):
    working.add_kernel("6.12.100+deb13-amd64")
    assert (ask(working)["health"], codes(ask(working))) == ("healthy", ["next_boot_without_driver"])


def test_the_kernel_that_grub_is_pinned_to_boots_next(working):
    working.add_kernel("6.12.100+deb13-amd64")
    working.write("/etc/default/grub", f'GRUB_DEFAULT="Advanced options>Debian, with Linux {working.kernel}"\n')
    assert ask(working)["findings"] == []


@pytest.mark.parametrize(
    ("card", "version", "flavour", "needs"),
    [(P100, OLD, "open", "proprietary"), (B200, OLD, "proprietary", "open"), (P100, "590.48", "proprietary", "580")],
)
def test_a_driver_that_does_not_fit_the_card(machine, card, version, flavour, needs):
    machine.add_device(card)
    machine.working_driver(version, flavour)
    machine.smi_fails(6, "No devices were found")
    result = ask(machine)
    assert result["health"] == "wrong_flavour"
    assert needs in result["findings"][0]["message"].partition("needs")[2]


def test_nouveau_holds_the_card(machine):
    machine.add_device(A100, driver="nouveau")
    assert (ask(machine)["health"], ask(machine)["reboot_required"]) == ("nouveau", True)


@pytest.mark.parametrize("sign", ["message", "unlisted", "config", "vanished"])
def test_a_lost_gpu_is_named(working, sign):
    kept, lost = working.addresses
    if sign == "message":
        working.smi_fails(15, f"Unable to determine the device handle for GPU{lost.upper()}: Unknown Error")
    elif sign == "unlisted":
        working.smi_lists(OLD, [kept])
    elif sign == "config":
        working.write(f"/sys/bus/pci/devices/{lost}/config", b"\xff" * 64)
    else:
        lost = "0000:c2:00.0"
        working.write(f"/proc/driver/nvidia/gpus/{lost}/information")
    result = ask(working)
    assert result["health"] == "gpu_lost"
    assert lost in result["findings"][0]["message"]
    assert kept not in result["findings"][0]["message"]


@pytest.mark.parametrize("missing", ["nvidia-smi", "ldconfig"])
def test_both_nvidia_smi_and_libcuda_are_needed(working, missing):
    del working.answers[missing]
    assert ask(working)["health"] == "incomplete"


def test_another_failure_is_quoted(working):
    working.smi_fails(6, "No devices were found")
    assert "No devices were found" in ask(working)["findings"][0]["message"]


def test_a_hung_nvidia_smi_is_a_finding(working):
    working.answers["nvidia-smi"] = Host().run(["sh", "-c", "trap '' TERM; sleep 600"], timeout=0.1)
    assert (ask(working)["health"], codes(ask(working))) == ("unresponsive", ["driver_unresponsive"])


@pytest.mark.parametrize("name", ["nvidia.ko.zst", "nvidia-current-open.ko.xz", "nvidia-tesla-470.ko"])
def test_looking_never_loads_the_module(machine, name):
    machine.add_device(A100)
    machine.install_module(OLD, name=name)
    machine.install_libraries(OLD)
    machine.smi_lists(OLD)
    result = ask(machine, "loaded", check_mode=True)
    assert (result["health"], result["changed"]) == ("not_loaded", True)
    assert result["diff"]["after"] == {"modules": ["nvidia", "nvidia_uvm"]}
    assert not {"nvidia-smi", "modprobe"} & {argv[0] for argv in machine.commands}


def test_unloading_names_the_holders_and_changes_nothing(working):
    working.add_process(41, "python3", holds="/dev/nvidia0")
    working.add_process(42, "nvidia-persistenced", service="nvidia-persistenced.service", holds="/dev/nvidiactl")
    working.add_process(43, "sshd", holds="/dev/null")
    result = ask(working, "unloaded")
    assert (result["failed"], result["changed"]) == (True, False)
    assert "in use by python3 (pid 41)." in result["msg"]
    assert "modprobe" not in {argv[0] for argv in working.commands}


def test_a_command_that_cannot_start_is_an_answer(tmp_path):
    (tmp_path / "broken").write_bytes(b"\0")
    os.chmod(tmp_path / "broken", 0o755)
    assert Host().run([str(tmp_path / "broken")]).rc == Host().run(["no-such-program"]).rc == 127


def test_users_real_output(machine, sample):
    assert parse_smi(Completed(15, sample("nvidia-smi-gpu-off-bus.txt"))).lost == ["0000:c2:00.0"]
    assert parse_smi(Completed(18, sample("nvidia-smi-version-mismatch.txt"))).gpus == []
    for name, module in (("open", Module("555.58.02", "open")), ("proprietary", Module("520.56.06", "proprietary"))):
        machine.write("/proc/driver/nvidia/version", sample(f"proc-driver-nvidia-version-{name}.txt"))
        assert loaded_module(machine) == module


@pytest.mark.parametrize(("default", "findings"), [("0", ["next_boot_without_driver"]), ('"1>1"', [])])
def test_grubs_default_may_be_a_position(working, default, findings):
    newer = "6.12.100+deb13-amd64"
    working.add_kernel(newer)
    entries = [f"menuentry 'Linux' {{\n\tlinux /boot/vmlinuz-{release} ro\n}}\n" for release in (newer, working.kernel)]
    working.write("/boot/grub/grub.cfg", f"{entries[0]}submenu 'Advanced' {{\n\t{entries[0]}\t{entries[1]}}}\n")
    working.write("/etc/default/grub", f"GRUB_DEFAULT={default}\n")
    assert codes(ask(working)) == findings
