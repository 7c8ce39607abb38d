"""What each step asks of an invented host, and in which order."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.boot_loader import BootLoader
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.steps import KernelContents
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch import host_steps
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.record import BOOTING, DONE, RESTORING, Record
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.progress import Failure, NodeProgress

from tests.support.updates import DKMS, LIBRARIES, NEW_DRIVER, NEW_KERNEL, OLD_DRIVER, OLD_KERNEL

REBOOT = {"gpufleet_allow_reboot": True}


@pytest.fixture
def steps(monkeypatch, dkms):
    """Gives the steps for a record. They leave what they asked in `dkms.asked`, and their records in `dkms.noted`."""
    dkms.asked, dkms.noted, dkms.lacking = [], [], []
    host = SimpleNamespace(
        observe=lambda: dkms.builder(**REBOOT),
        change=lambda __, operation, **arguments: dkms.asked.append((operation, arguments)),
        read_kernel=lambda *__: KernelContents(None, dkms.lacking, True),
    )
    monkeypatch.setattr(host_steps, "_Host", lambda __: host)
    monkeypatch.setattr(host_steps, "perform", lambda *__: None)
    monkeypatch.setattr(host_steps, "read_startup", lambda __: dkms.startup)

    def make(record):
        stored = {Record: record, NodeProgress: NodeProgress(failures=[Failure("check_boot", "it panics")])}
        files = SimpleNamespace(read=lambda kind, __: stored[kind], write=lambda new, __: dkms.noted.append(new))
        task, settings = SimpleNamespace(shell=None), host.observe().settings
        return host_steps.PatchSteps(SimpleNamespace(files=files, host="gpu1", task=task, settings=settings))

    return make


def choices(node):
    return [(each["default"], each["once"]) for operation, each in node.asked if operation == "choose_kernel"]


def test_the_old_kernel_is_the_default_before_the_new_one_is_installed_and_again_before_the_build(dkms, steps):
    dkms.publish_driver(NEW_DRIVER)
    dkms.publish_kernel(NEW_KERNEL)
    steps(dkms.record()).install()
    order = ["build" if arguments.get("build") else operation for operation, arguments in dkms.asked]
    assert order == ["begin_patch", "choose_kernel", "update_driver", "update", "choose_kernel", "build"]
    assert set(choices(dkms)) == {(OLD_KERNEL, None)}


def test_plain_updates_leave_the_boot_loader_alone_and_do_not_reboot(dkms, steps):
    dkms.publish("lsof", "2")
    patch = steps(dkms.record())
    patch.install()
    assert not patch.prove_kernel()
    patch.make_default()
    assert [operation for operation, __ in dkms.asked] == ["begin_patch", "update"]


def test_a_kernel_under_an_unknown_name_does_not_become_the_default(dkms, steps):
    dkms.with_kernel = [Change("kernel-uek-core", None, "6.12.0-1")]
    dkms.publish("kernel-uek-core", "6.12.0-1")
    steps(dkms.record()).install()
    assert dkms.asked[-1][0] == "choose_kernel"


def test_a_reboot_that_a_package_asks_for_keeps_to_the_running_kernel(dkms, steps):
    dkms.publish("lsof", "2")
    patch = steps(dkms.record())
    dkms.startup = replace(dkms.startup, reboot_requested=True)
    assert (patch.prove_kernel(), choices(dkms)) == (True, [(OLD_KERNEL, None)])


def test_that_reboot_is_left_out_where_it_would_boot_another_kernel(dkms, steps):
    dkms.publish("lsof", "2")
    record = replace(dkms.record(), loader=BootLoader(obstacle="GRUB_DEFAULT is 2"))
    dkms.machine.add_kernel(NEW_KERNEL)
    dkms.machine.install_module(OLD_DRIVER, kernel=NEW_KERNEL)
    dkms.startup = replace(dkms.startup, reboot_requested=True)
    assert not steps(record).prove_kernel()


def test_that_reboot_is_left_out_where_it_would_lose_mig_instances(dkms, steps):
    dkms.publish("lsof", "2")
    patch = steps(dkms.record())
    dkms.startup, dkms.mig_instances = replace(dkms.startup, reboot_requested=True), {"1g.5gb": 7}
    assert not patch.prove_kernel()


@pytest.fixture
def installed(dkms):
    dkms.publish_kernel(NEW_KERNEL)
    record = dkms.record()
    dkms.machine.add_kernel(NEW_KERNEL)
    return record


def test_a_kernel_with_the_libraries_module_is_chosen_for_one_boot(dkms, steps, installed):
    dkms.machine.install_module(OLD_DRIVER, kernel=NEW_KERNEL)
    assert (steps(installed).prove_kernel(), choices(dkms)) == (True, [(OLD_KERNEL, NEW_KERNEL)])


def test_a_kernel_with_another_versions_module_is_not_booted(dkms, steps, installed):
    dkms.machine.install_module(NEW_DRIVER, kernel=NEW_KERNEL)
    with pytest.raises(Refusal, match=f"has module {NEW_DRIVER}"):
        steps(installed).prove_kernel()


def test_a_kernel_that_lacks_another_module_is_not_even_chosen(dkms, steps, installed):
    dkms.lacking = ["lustre"]
    with pytest.raises(Refusal, match="lacks lustre"):
        steps(installed).prove_kernel()
    assert choices(dkms) == []


def test_a_later_run_neither_installs_nor_reboots_again_and_sees_the_fallback(dkms, steps, installed):
    patch = steps(replace(installed, step=BOOTING, boot_id="an earlier boot"))
    patch.install()
    assert (patch.prove_kernel(), dkms.asked) == (False, [])
    with pytest.raises(Refusal, match=f"was to boot kernel {NEW_KERNEL}, and runs {OLD_KERNEL}"):
        patch.check_boot()


def test_a_later_run_does_not_go_forward_from_a_way_back(steps, installed):
    with pytest.raises(Refusal, match="The patch had failed: it panics"):
        steps(replace(installed, step=RESTORING, cause="it panics")).install()


@pytest.mark.parametrize(("running", "reboots"), [(OLD_KERNEL, False), (NEW_KERNEL, True)])
def test_the_way_back_chooses_the_old_kernel_and_reboots_only_from_another(dkms, steps, installed, running, reboots):
    dkms.machine.write("/proc/sys/kernel/osrelease", running)
    assert (steps(installed).go_back(), choices(dkms)) == (reboots, [(OLD_KERNEL, None)])
    assert [(each.step, each.cause) for each in dkms.noted] == [(RESTORING, "it panics")]


def test_a_later_way_back_keeps_the_first_cause(dkms, steps, installed):
    steps(replace(installed, step=RESTORING, cause="the first")).go_back()
    assert dkms.noted[-1].cause == "the first"


@pytest.fixture
def restoring(dkms):
    dkms.publish_driver(NEW_DRIVER)
    dkms.publish_kernel(NEW_KERNEL)
    return replace(dkms.record(), step=RESTORING)


def test_the_old_packages_return_with_their_holds_and_the_failed_kernel_goes(dkms, steps, restoring):
    assert not steps(restoring).restore()
    (operation, asked), (last, __) = dkms.asked
    assert (operation, last, choices(dkms)) == ("undo_patch", "choose_kernel", [(OLD_KERNEL, None)])
    assert asked["install"] == {
        DKMS: f"{OLD_DRIVER}-1",
        LIBRARIES: f"{OLD_DRIVER}-1",
        "linux-image-generic": "6.8.0-45",
    }
    assert sorted(asked["hold"]) == [LIBRARIES, DKMS]
    assert sorted(asked["remove"]) == [f"linux-headers-{NEW_KERNEL}", f"linux-image-{NEW_KERNEL}"]


def test_plain_updates_have_nothing_to_put_back(dkms, steps):
    dkms.publish("lsof", "2")
    patch = steps(dkms.record())
    assert (patch.go_back(), patch.restore(), dkms.asked) == (False, False, [])


def keep_new_module_loaded(node):
    node.machine.load_module(NEW_DRIVER)
    node.machine.smi_fails(18, "Failed to initialize NVML: Driver/library version mismatch")


def test_a_new_module_that_is_still_loaded_needs_a_reboot(dkms, steps, restoring):
    keep_new_module_loaded(dkms)
    assert steps(restoring).restore()


def test_a_way_back_that_would_boot_without_a_driver_does_not_reboot(dkms, steps, restoring):
    keep_new_module_loaded(dkms)
    dkms.machine.install_module(NEW_DRIVER)
    with pytest.raises(Refusal, match="reboot_unsafe"):
        steps(restoring).restore()


def test_the_way_back_ends_with_the_old_kernel_as_the_lasting_default(dkms, steps, restoring):
    steps(restoring).make_default()
    assert (choices(dkms), dkms.asked[-1][1]["lasting"], dkms.noted[-1].step) == ([(OLD_KERNEL, None)], True, DONE)
