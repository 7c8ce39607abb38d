"""Settings and shortages that stop a node later, on invented machines."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import commands
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import OPTIONS_CHANGED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.toolkit import CONFIG
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.recovery import recover
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES

from tests.support.machine import A100, KERNEL
from tests.support.planning import DRIVER, TOOLKIT, codes, plan, refusal, steps

MODPROBE, GRUB = "/etc/modprobe.d/z.conf", "/boot/grub/grub.cfg"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (MODPROBE, "blacklist nvidia"),
        (MODPROBE, "  alias nvidia-uvm off\r"),
        (MODPROBE, "alias nvidia* null"),
        ("/usr/lib/modprobe.d/z.conf", "install nvidia /bin/false"),
        (MODPROBE, "install nvidia_uvm echo no; exit 1"),
        (GRUB, f"\tlinux /boot/vmlinuz-{KERNEL} ro module_blacklist=nouveau,nvidia"),
        ("/etc/default/grub", 'GRUB_CMDLINE_LINUX="modprobe.blacklist=nvidia-uvm"'),
        ("/boot/loader/entries/a.conf", f"linux /vmlinuz-{KERNEL}\noptions ro module_blacklist=nvidia"),
        ("/proc/cmdline", "ro module_blacklist=nvidia_uvm"),
        (GRUB, f"linux /vmlinuz-{KERNEL} nomodule"),
    ],
)
def test_what_keeps_the_module_from_loading_is_named_and_stops_a_reboot(converged, file, text):
    converged.machine.write(file, f"{text}\n")
    assert codes(plan(converged, DRIVER)) == ["next_boot_without_driver"]
    converged.machine.write(OPTIONS_CHANGED)
    assert file in refusal(plan(converged, DRIVER, gpufleet_allow_reboot=True), "reboot_unsafe")


def test_a_dependency_that_cannot_load_counts_too(converged):
    converged.machine.write(f"/lib/modules/{KERNEL}/modules.dep", "updates/nvidia.ko: kernel/drm.ko.xz\n")
    converged.machine.write(MODPROBE, "blacklist drm\n")
    assert codes(plan(converged, DRIVER)) == []
    converged.machine.write(MODPROBE, "install drm /bin/true\n")
    assert codes(plan(converged, DRIVER)) == ["next_boot_without_driver"]


@pytest.mark.parametrize(
    "files",
    [
        {MODPROBE: "blacklist nvidiafb\nblacklist nvidia_drm\n# blacklist nvidia\nalias char-major-195* nvidia\n"},
        {MODPROBE: "install nvidia modprobe -i nvidia-current $CMDLINE_OPTS\nalias nvidia nvidia-current\n"},
        {"/usr/lib/modprobe.d/z.conf": "blacklist nvidia\n", MODPROBE: ""},
        {"/proc/cmdline": "module_blacklist=nvidia", GRUB: f"linux /vmlinuz-{KERNEL} rd.driver.blacklist=nvidia\n"},
    ],
)
def test_settings_that_let_it_load_are_no_finding(converged, files):
    for file, text in files.items():
        converged.machine.write(file, text)
    assert codes(plan(converged, DRIVER)) == []


@pytest.mark.parametrize(
    "text",
    [
        '[nvidia-container-cli]\nroot = "/run/nvidia/driver"',
        "\ufeff[nvidia-container-cli]\r\nno-cgroups = true # for podman\r",
        '[nvidia-container-cli]\nno-cgroups = "false"',
        '[nvidia-container-cli]\nldconfig = "@/run/nvidia/driver/sbin/ldconfig"',
        '[nvidia-container-runtime-hook]\npath = "/opt/gone/hook"',
        '[nvidia-container-runtime]\nruntimes = ["/opt/gone/runc"]',
        '\nnvidia-container-runtime.mode = "csv"',
        '\nsupported-driver-capabilities = "utility"',
        "disable-require = false\ndisable-require = true",
        "\n<html>",
        '\ndebug = "/var/log/x',
        "[nvidia-container-cli]\nroot = /run",
    ],
)
def test_a_toolkit_config_that_stops_pods_is_refused_by_its_line(member, text):
    member.machine.write(CONFIG, f"{text}\n")
    message = refusal(plan(member, TOOLKIT, container_toolkit_runtime="none"), "toolkit_config_invalid")
    assert (CONFIG in message, "line 2" in message) == (True, True)


def test_the_usual_toolkit_config_and_legacy_settings_that_cdi_ignores_pass(member):
    machine = member.machine
    machine.write("/sbin/ldconfig")
    machine.answers["nvidia-ctk"] = Completed(0)
    usual = '[nvidia-container-cli]\n#root = "/x"\nenvironment = []\nldconfig = "@/sbin/ldconfig.real"\n'
    rest = '[nvidia-ctk]\npath = "nvidia-ctk" # ok\n\n[nvidia-container-runtime]\nruntimes = ["docker-runc", "runc"]\n'
    for text in (f'{usual}{rest}mode = "auto"', f'{usual}no-cgroups = true\n{rest}mode = "cdi"'):
        machine.write(CONFIG, text)
        assert codes(plan(member, TOOLKIT, container_toolkit_runtime="none")) == []


def test_rootless_podmans_config_passes_on_a_machine_without_a_kubelet(converged):
    converged.machine.write(CONFIG, "[nvidia-container-cli]\nno-cgroups = true\n")
    assert "toolkit_config_invalid" not in codes(plan(converged, TOOLKIT))


@pytest.mark.parametrize(
    ("rows", "full"),
    [
        ("/boot a 1 4096\n/var b 99999 4096\n/usr b 99999 4096", "/boot"),
        ("/boot a 99999 4096\n/var b 10000 4096\n/usr b 10000 4096", "/var and /usr"),
    ],
)
def test_a_full_file_system_is_refused_before_any_step(debian, rows, full):
    debian.machine.add_device(A100)
    debian.machine.write(f"/boot/initrd.img-{KERNEL}", b"0" * 8192)
    debian.machine.answers.update({"stat": Completed(0, rows), "update-initramfs": Completed(0)})
    assert f"of {full} has" in refusal(plan(debian, DRIVER), "disk_full")


def test_a_full_disk_does_not_fail_a_converged_node(converged):
    converged.machine.answers["stat"] = Completed(0, "/boot a 0 4096\n/var a 0 4096\n/usr a 0 4096")
    assert codes(plan(converged, DRIVER)) == []


def test_the_toolkit_follows_apts_priorities(debian):
    debian.machine.add_device(A100)
    debian.priorities = {name: {"1.20.0-1": 500, "1.19.1-1": 900} for name in TOOLKIT_PACKAGES}
    assert steps(plan(debian, TOOLKIT))["install"]["packages"][0].endswith("=1.19.1-1")


def test_a_package_command_is_repeated_while_dpkg_is_locked(machine, monkeypatch):
    locked = Completed(
        2, stderr="dpkg: error: dpkg frontend lock was locked by /usr/bin/python3.13 process with pid 1254"
    )
    answers = iter([locked, locked, Completed(1, stderr="another fault"), Completed(0)])
    monkeypatch.setattr(machine, "run", lambda *_args, **_options: next(answers))
    monkeypatch.setattr("time.sleep", lambda __: None)
    assert commands.run_when_unlocked(machine, ["apt-mark"], 1).stderr == "another fault"


def test_a_failed_package_script_is_quoted_once(machine):
    output = (
        "Setting up nvidia-persistenced (550) ...\nuseradd: cannot lock /etc/passwd\n"
        "dpkg: error processing package nvidia-persistenced (--configure):\n post-installation script returned 1\n"
    )
    error = "E: Sub-process /usr/bin/dpkg returned an error code (1)"
    message = recover(machine, [], f"'apt-get install' failed: {error}\n\n{error}", output).message
    assert [message.count(each) for each in ("cannot lock /etc/passwd", "package nvidia-persistenced", error)] == [
        1
    ] * 3
