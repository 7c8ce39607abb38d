"""The record of a patch, and the way back that it has. The nodes are invented."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import PATCH
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.boot_loader import NEWEST, BootLoader
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.record import stored_record

from tests.support.updates import LIBRARIES, MODULES, NEW_DRIVER, NEW_KERNEL, OLD_DRIVER, OLD_KERNEL, waiting

STORED = (Path(__file__).parent / "fixtures/invented-record-v1.json").read_text()


def opened(text):
    return stored_record(SimpleNamespace(files={PATCH: text}))


def changed(**fields):
    return json.dumps({**json.loads(STORED), **fields})


def test_a_record_of_version_1_opens_whole():
    record = opened(STORED)
    assert (record.saved[0].held, record.patch.driver.hold, record.loader.falls_back) == (True, [LIBRARIES], False)
    assert json.loads(record.as_text()) == json.loads(STORED)


def test_a_newer_record_is_refused_with_its_version():
    with pytest.raises(Refusal, match="format version 2"):
        opened(changed(version=2))


DAMAGED = {
    "cut off": STORED[:200],
    "no object": "[]",
    "no fields": '{"version": 1}',
    "unknown step": changed(step="dancing"),
    "no patch": changed(patch=None),
    "no kernel": changed(patch={}),
    "loader as text": changed(loader="grub"),
    "kernel as number": changed(old_kernel=6),
    "list as text": changed(added="linux-image"),
    "null in a list": changed(saved=[None]),
    "count as text": changed(resources={"nvidia.com/gpu": "8"}),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_record_is_refused(damage):
    with pytest.raises(Refusal, match="is damaged"):
        opened(DAMAGED[damage])


@pytest.fixture
def outdated(prebuilt):
    prebuilt.publish_driver(NEW_DRIVER)
    prebuilt.publish_kernel(NEW_KERNEL)
    return prebuilt


def test_the_way_back_has_the_old_kernels_modules_and_the_holds(outdated):
    record = outdated.record()
    assert {each.name: (each.version, each.held) for each in record.saved} == {
        LIBRARIES: (f"{OLD_DRIVER}-1", True),
        f"{MODULES}-{OLD_KERNEL}": (f"6.8.0-45+{OLD_DRIVER}", True),
        "linux-image-generic": ("6.8.0-45", True),
    }
    assert sorted(record.added) == [f"linux-image-{NEW_KERNEL}", f"{MODULES}-{NEW_KERNEL}"]
    assert opened(record.as_text()) == record


def test_a_package_that_could_not_be_put_back_is_refused(outdated):
    outdated.irreplaceable = [LIBRARIES]
    with pytest.raises(Refusal, match=f"{LIBRARIES} can be neither downloaded nor saved"):
        outdated.record()


def test_a_boot_loader_without_a_fallback_is_warned_of(outdated):
    outdated.startup = replace(outdated.startup, loader=BootLoader(NEWEST, falls_back=False))
    assert "[boot_without_fallback]" in waiting(outdated.record().patch)


def test_no_reboot_is_planned_into_another_kernel_that_cannot_be_chosen_away(dkms):
    dkms.startup = replace(dkms.startup, loader=BootLoader(obstacle="GRUB_DEFAULT is 2"))
    dkms.publish("libc6", "2")
    assert dkms.record().patch.reboot_reasons
    dkms.machine.add_kernel(NEW_KERNEL)
    with pytest.raises(Refusal, match=f"Kernel {NEW_KERNEL} boots next"):
        dkms.record()
