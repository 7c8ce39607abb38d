"""What a host has against a start, and what an upgrade changes."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MIGRATION
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import Holders, sort_holders
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.leftovers import remove_dkms_leftovers
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.preflight import Preflight, demands_signatures
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.candidate import describe_candidate, examine
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import Record, SavedPackage, host_copy
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.target_state import reinstallation
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import read_migration_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import A100, KERNEL
from tests.support.planning import DRIVER, TOOLKIT, Archive, codes, plan
from tests.support.transition import BASELINE

PACKAGES = ("nvidia-open-kernel-dkms", "nvidia-smi", "libcuda1")
SOUND = Preflight([], [], True, False, Holders([], [], []))


class Swap:
    def __init__(self, preflight):
        self.preflight = lambda *__: preflight


@pytest.fixture
def host(machine):
    machine.add_device(A100)
    machine.working_driver()
    archive = Archive(machine)
    for names, version in ((PACKAGES, "550.163.01-2"), (TOOLKIT_PACKAGES, "1.17.8-1")):
        archive.offer(*names, version=version)
        for name in names:
            machine.add_package(name, version, "hi")
    machine.write("/usr/bin/nvidia-container-runtime")
    machine.write(f"/lib/modules/{KERNEL}/build/Makefile")
    return archive


def examined(archive, direction="migrate", preflight=SOUND, controller="elsewhere", **variables):
    builder = PlanBuilder(observe_node(archive.machine, 30), read_settings(variables), archive)
    member = describe_member(builder, *read_handoff_settings({})[:2])
    candidate = describe_candidate(builder, member, direction, selected=True)
    return examine(candidate, builder, direction, read_migration_settings(variables), Swap(preflight), controller)


def blockers(*arguments, **options):
    return [finding.code for finding in examined(*arguments, **options).blockers]


def test_the_list_has_held_packages_and_spares_cuda_and_the_platform(host):
    for name in ("nvidia-cuda-toolkit", "nvidia-kernel-defaults", "linux-image-6.8.0-1021-nvidia"):
        host.machine.add_package(name)
    saved = examined(host).baseline.packages
    assert ({each.name for each in saved}, {each.held for each in saved}) == ({*PACKAGES, *TOOLKIT_PACKAGES}, {True})
    host.also_purged = ["cuda-12-8"]
    assert blockers(host) == ["purge_unsafe"]


@pytest.mark.parametrize(
    "sign",
    [
        "/etc/dgx-release",
        "/usr/lib/extension-release.d/extension-release.nvidia-open-580",
        "/usr/bin/nvidia-uninstall",
        "nvidia-linux-grid-550",
        "/usr/bin/nvidia-gridd",
    ],
)
def test_other_owners_are_refused_and_only_a_runfile_can_be_given_up(host, sign):
    (host.machine.write if sign.startswith("/") else host.machine.add_package)(sign)
    assert (
        blockers(host) == blockers(host, "upgrade", node_migration_uninstall_runfile=True) == ["migration_unsupported"]
    )
    assert (blockers(host, node_migration_uninstall_runfile=True) == []) == ("uninstall" in sign)


def test_no_way_back_loose_work_and_the_controller_itself_are_refused(host):
    assert blockers(host, preflight=replace(SOUND, irreplaceable=["libcuda1=1"])) == ["way_back_missing"]
    busy = replace(SOUND, holders=Holders([], [], ["python (pid 7)"]))
    assert (blockers(host, preflight=busy), blockers(host, preflight=busy, node_maintenance_force=True)) == (
        ["driver_in_use"],
        [],
    )
    assert blockers(host, controller="boot-1") == ["reboot_unsafe"]


def test_a_node_that_needs_no_upgrade_may_run_ansible(host):
    assert blockers(host, "upgrade", controller="boot-1", container_toolkit_version="1.17.8") == []


def test_another_refusal_does_not_hide_that_ansible_runs_on_the_node(host):
    lost = replace(SOUND, irreplaceable=["libcuda1=1"])
    assert blockers(host, preflight=lost, controller="boot-1") == ["way_back_missing", "reboot_unsafe"]


def test_an_upgrade_takes_the_newest_of_the_series_and_holds_it(host):
    assert examined(host, "upgrade").target is None
    host.offer(*PACKAGES, version="550.164.01-2")
    host.offer_toolkit("1.20.0-1")
    target = examined(host, "upgrade", container_toolkit_version="1.17.8").target
    assert (target.install, target.hold) == (dict.fromkeys(PACKAGES, "550.164.01-2"), list(PACKAGES))
    pinned = examined(host, "upgrade", host_driver_packages=["nvidia-smi=550.163.01-2"]).target
    assert pinned.install == dict.fromkeys(TOOLKIT_PACKAGES, "1.20.0-1")


@pytest.mark.parametrize(
    ("version", "depends", "words"), [("580.1.01-1", (), "branch 580"), ("550.164.01-2", ("linux-image-7",), "kernel")]
)
def test_an_upgrade_changes_neither_branch_nor_kernel_unasked(host, version, depends, words):
    host.offer("linux-image-7")
    host.offer(*PACKAGES, version=version, depends=depends)
    assert words in examined(host, "upgrade").blockers[0].message


@pytest.mark.parametrize(("step", "found"), [("save", ["migration_unfinished"]), ("done", [])])
def test_site_never_installs_on_a_node_that_is_migrated_or_on_its_way(machine, step, found):
    machine.add_device(A100)
    machine.write(
        "/etc/modprobe.d/gpufleet-nouveau.conf",
        "# Managed by gpufleet.nvidia.\nblacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n",
    )
    machine.write(MIGRATION, host_copy(Record("migrate", "save", BASELINE, None, "rollback", {}, {}, False, 1), step))
    planned = plan(Archive(machine), DRIVER + TOOLKIT)
    assert (planned.now, planned.later, [code for code in codes(planned) if code != "driver_not_loaded"]) == (
        [],
        [],
        found,
    )


def test_a_rollback_needs_headers_or_prebuilt_modules_for_the_kernel_that_boots_now(machine):
    def prebuilt(*kernels):
        return replace(
            BASELINE, packages=[SavedPackage(f"linux-modules-nvidia-580-{each}", "1", True, False) for each in kernels]
        )

    node = observe_node(machine, 30)
    assert reinstallation(BASELINE, node)["headers"] == [f"linux-headers-{KERNEL}"]
    assert reinstallation(prebuilt(KERNEL, "6.1.0-1-amd64"), node) == {
        "packages": prebuilt(KERNEL).versions,
        "headers": [],
    }
    with pytest.raises(Refusal, match="way_back_missing"):
        reinstallation(prebuilt("6.1.0-1-amd64"), node)


@pytest.mark.parametrize(("value", "enforced"), [(b"\6\0\0\0\1", True), (b"\6\0\0\0\0", False)])
def test_secure_boot_is_read_from_the_firmware(machine, value, enforced):
    machine.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", value)
    assert demands_signatures(machine) is enforced


def test_holders_are_told_apart_by_what_would_bring_them_back(machine):
    machine.add_unit("nvidia-persistenced")
    for pid, name, place in (
        (2, "nv-hostengine", "nvidia-dcgm.service"),
        (3, "agent", "kubepods-besteffort.slice/cri-containerd-1.scope"),
        (4, "train", "user@1000.service/tmux.scope"),
    ):
        machine.add_process(pid, name, service=place, holds="/dev/nvidia0")
    assert sort_holders(machine) == Holders(
        ["nvidia-persistenced", "nvidia-dcgm"], ["agent (pid 3)"], ["train (pid 4)"]
    )


def test_dkms_leftovers_go_and_other_projects_modules_stay(machine):
    built = f"/lib/modules/{KERNEL}/updates/dkms"
    for name in ("nvidia-current-open-uvm.ko.xz", "nvidia.ko", "nvidia-fs.ko", "zfs.ko"):
        machine.write(f"{built}/{name}")
    for name in ("nvidia-current", "nvidia-fs"):
        machine.write(f"/var/lib/dkms/{name}/1/source")
    remove_dkms_leftovers(machine)
    assert (machine.listdir(built), machine.listdir("/var/lib/dkms")) == (["nvidia-fs.ko", "zfs.ko"], ["nvidia-fs"])


@pytest.mark.parametrize(
    ("query", "selected"),
    [
        ("pci.gpus[?architecture=='ampere']", True),
        ("driver.loaded.flavour == 'proprietary'", False),
        ("name == 'a'", True),
        ("rancher", False),
    ],
)
def test_a_query_selects_by_facts(host, query, selected):
    facts = json.loads(json.dumps({**as_facts(observe_node(host.machine, 30)), "name": "a"}))
    assert read_migration_settings({"node_migration_query": query}).selection().selects(facts) is selected


def test_a_broken_query_or_deadline_is_refused_and_a_deadline_has_its_zone():
    with pytest.raises(Refusal, match="node_migration_query"):
        read_migration_settings({"node_migration_query": "pci.gpus[?"}).selection()
    with pytest.raises(Refusal, match="a date and time"):
        read_migration_settings({"node_migration_deadline": "2027-01-09"})
    moments = {
        read_migration_settings({"node_migration_deadline": text}).deadline
        for text in ("2027-01-09T04:00Z", "2027-01-09 05:00:00+01:00")
    }
    assert moments == {1799467200}
