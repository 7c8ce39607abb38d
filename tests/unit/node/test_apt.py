import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import additions
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.preview import parse_simulation
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.recovery import compiler_errors, recover
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.sources import read_entries
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import is_driver_package
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change

URL = "https://mirror.example/libnvidia-container"
LIST = "/etc/apt/sources.list.d/nvidia.list"
ONE_LINE = f"deb [signed-by=/usr/share/keyrings/a.gpg] {URL}/stable/deb/$(ARCH) /\n"
DEB822 = f"Types: deb\nURIs: {URL}/stable/deb/$(ARCH)/\nSuites: /\nSigned-By: /usr/share/keyrings/b.gpg\n"
DRIVER = """nvidia-driver-580-server-open nvidia-headless-no-dkms-570 nvidia-dkms-535 nvidia-utils-580-server libcuda1
    libnvidia-compute-510:i386 nvidia-kernel-common-535 nvidia-open-kernel-dkms nvidia-tesla-470-kernel-dkms libnvcuvid1
    firmware-nvidia-gsp linux-modules-nvidia-580-server-open-6.8.0-45-generic linux-objects-nvidia-550-6.8.0-45-generic
    linux-signatures-nvidia-6.8.0-45-generic xserver-xorg-video-nvidia-510 cuda-drivers nvidia-fabricmanager-570"""
SPARED = """nvidia-container-toolkit nvidia-container-toolkit-base libnvidia-container1 libnvidia-container-tools
    nvidia-system-core nvidia-repo-keys nvidia-raid-config nvidia-mlnx-config nvidia-kernel-defaults cuda-toolkit-12-8
    linux-image-6.8.0-1010-nvidia linux-modules-6.8.0-1010-nvidia linux-nvidia linux-modules-nvidia-fs-6.8.0-1010-nvidia
    firmware-nvidia-graphics nvidia-cuda-toolkit nvidia-docker2 nvidia-driver-local-repo-ubuntu2404-570"""


def test_which_packages_are_the_driver():
    assert [name for name in DRIVER.split() if not is_driver_package(name)] == []
    assert [name for name in SPARED.split() if is_driver_package(name)] == []


def test_users_real_package_lists_are_all_driver(sample):
    listings = sample("dpkg-nvidia-held-multiarch.txt") + sample("dpkg-nvidia-leftovers-vgpu-guest.txt")
    names = [line.split()[1] for line in listings.splitlines()]
    assert [name for name in names if not is_driver_package(name)] == ["nvidia-linux-grid-535"]


@pytest.mark.parametrize(("path", "text"), [(LIST, ONE_LINE), ("/etc/apt/sources.list.d/nvidia.sources", DEB822)])
@pytest.mark.parametrize("saved", [str, str.rstrip, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_an_existing_source_is_found_however_it_was_saved(machine, path, text, saved):
    machine.write(path, saved(text))
    assert additions.declared_elsewhere(read_entries(machine), URL + "/")
    assert not additions.declared_elsewhere(read_entries(machine), URL + "-other")


def test_disabled_sources_do_not_count(machine):
    machine.write(LIST, f"#{ONE_LINE}")
    machine.write("/etc/apt/sources.list.d/off.sources", DEB822 + "Enabled: no\n")
    machine.write(LIST + ".save", ONE_LINE)
    assert read_entries(machine) == []


def test_a_source_with_two_keys_names_both_files(machine):
    machine.write(LIST, "# NVIDIA\n" + ONE_LINE)
    machine.write("/etc/apt/sources.list.d/other.sources", DEB822)
    with pytest.raises(Refusal, match=r"apt_source_conflict.*nvidia.list line 2 and in \S+other.sources line 1"):
        additions.refuse_conflicts(read_entries(machine))


def test_a_source_without_signature_checks_is_not_reused(machine):
    machine.write(LIST, f"deb [trusted=yes] {URL}/stable/deb/amd64 /")
    with pytest.raises(Refusal, match="apt_source_unsigned"):
        additions.declared_elsewhere(read_entries(machine), URL)


def test_non_free_comes_from_the_same_mirror_with_the_same_key(machine):
    machine.write(
        "/etc/apt/sources.list",
        "deb [arch=amd64,i386 signed-by=/k.gpg] http://me:pw@mirror.example/debian trixie main non-free-firmware\n"
        "deb-src http://mirror.example/source trixie main\n"
        "deb http://vendor.example/debian trixie main\n",
    )
    debian = {("mirror.example/debian", "trixie"), ("mirror.example/source", "trixie")}
    text = additions.non_free_source(read_entries(machine), debian)
    assert text.splitlines()[1:] == [
        "Types: deb",
        "URIs: http://me:pw@mirror.example/debian",
        "Suites: trixie",
        "Components: contrib non-free",
        "Architectures: amd64 i386",
        "Signed-By: /k.gpg",
    ]
    machine.write(additions.NON_FREE_FILE, text)
    assert additions.non_free_source(read_entries(machine), debian) == text
    additions.refuse_conflicts(read_entries(machine))


def test_a_simulation_tells_installs_upgrades_and_removals_apart():
    output = (
        "Purg a:i386 [1]\nInst b (2 Debian:13 [amd64]) []\nInst c [1:3] (1:4 Debian:13 [all])\nConf b (2 Debian:13)\n"
    )
    changes = [Change("a:i386", "1", None), Change("b", None, "2"), Change("c", "1:3", "1:4")]
    assert parse_simulation(Completed(0, output)).changes == changes


def test_apts_errors_hold_no_password():
    error = parse_simulation(Completed(100, stderr="E: Failed to fetch http://me:hunter2@mirror.example/a")).error
    assert "mirror.example" in error
    assert "hunter2" not in error


def test_the_compilers_error_is_picked_from_the_log():
    log = "cc -Werror=format -c nv.c\nnv-pci.c:237:9: error: too few arguments\nmake[1]: *** [nv-pci.o] Error 1\n"
    assert compiler_errors(log) == "nv-pci.c:237:9: error: too few arguments"


def test_an_old_build_log_does_not_hide_another_failure(machine):
    machine.write("/var/lib/dkms/nvidia/550/build/make.log", "nv.c:1:1: error: long ago")
    finding = recover(machine, [], "E: Failed to fetch: 404", "")
    assert (finding.code, "404" in finding.message) == ("package_install_failed", True)


def test_a_key_on_the_later_entry_alone_is_no_conflict(machine):
    machine.write("/etc/apt/sources.list", f"deb {URL}/stable/deb/$(ARCH) /")
    machine.write(LIST, ONE_LINE)
    entries = read_entries(machine)
    additions.refuse_conflicts(entries)
    with pytest.raises(Refusal, match="apt_source_conflict"):
        additions.refuse_conflicts(entries[::-1])
