"""retire on an invented node whose driver and toolkit are system extensions. The stored record is invented too."""

import json
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import (
    IN_MAINTENANCE,
    KNOWN_GPUS,
    SYSEXT_ORIGIN,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.toolkit import ACCEPT_MOUNTS, CONFIG
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._retire.extensions import (
    first_record,
    plan_extension_removal,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import A100
from tests.support.sysext import BOOTED, NEWER, OPEN_595, TOOLKIT, SysextNode

STORED = (Path(__file__).parent / "fixtures/origin-extensions-v1.json").read_text()
CUT_OFF = '{"version":1,"boot_id":"","gpus":[],"cut_off":[],"operation":"retire"}'


@pytest.fixture
def node(tmp_path):
    node = SysextNode(tmp_path)
    node.machine.add_device(A100)
    return node


def note(node):
    for each in first_record(observe_node(node.machine, 30)):
        node.machine.write(*each["words"][1:])
    node.machine.write(KNOWN_GPUS)


def prepare(node):
    node.enable(OPEN_595)
    node.stage(OPEN_595)
    node.merge(f"{OPEN_595}_{BOOTED}")
    node.activate_toolkit()


def removal(node):
    seen = observe_node(node.machine, 30)
    return plan_extension_removal(PlanBuilder(seen, read_settings({}), node), seen.sysext)


def test_the_extensions_that_we_brought_go_whatever_later_runs_have_seen(node):
    note(node)
    prepare(node)
    note(node)
    assert (removal(node).lines, removal(node).reboot.is_due) == ([f"Remove {OPEN_595}", f"Remove {TOOLKIT}"], True)


@pytest.mark.parametrize("has_record", [True, False])
def test_extensions_that_were_there_first_or_may_have_been_stay(node, has_record):
    prepare(node)
    note(node) if has_record else node.machine.write(KNOWN_GPUS)
    planned = removal(node)
    assert (planned.steps, planned.reboot.is_due, [each.code for each in planned.warnings]) == (
        {},
        False,
        ["left_in_place"],
    )


def test_a_record_of_version_1_opens_whole_and_is_what_a_first_run_writes(node):
    node.machine.write(CONFIG, "# Invented.\n")
    note(node)
    assert json.loads(node.machine.read(SYSEXT_ORIGIN)) == json.loads(STORED)
    node.machine.write(SYSEXT_ORIGIN, STORED)
    prepare(node)
    node.machine.write(CONFIG, f"{ACCEPT_MOUNTS} = true\n# Invented.\n")
    words = [each["words"] for each in removal(node).steps["extensions"][0]["operations"]]
    assert (len(removal(node).lines), ["write", CONFIG, "# Invented.\n"] in words) == (3, True)


def test_a_toolkit_config_that_somebody_has_edited_stays(node):
    note(node)
    node.machine.write(CONFIG, f"{ACCEPT_MOUNTS} = true\nmine = 1\n")
    assert removal(node).lines == []


@pytest.mark.parametrize("was_cut_off", [False, True])
def test_a_node_that_keeps_its_driver_is_not_rebooted_into_an_os_without_it(node, was_cut_off):
    node.enable(OPEN_595)
    node.stage(OPEN_595)
    node.merge(f"{OPEN_595}_{BOOTED}")
    note(node)
    node.machine.write(IN_MAINTENANCE, CUT_OFF) if was_cut_off else node.activate_toolkit()
    node.install_os(NEWER, "+3")
    with pytest.raises(Refusal, match=f"not rebooted.*{NEWER}"):
        removal(node)
    node.stage(OPEN_595, NEWER)
    assert removal(node).lines == ([] if was_cut_off else [f"Remove {TOOLKIT}"])


def test_a_driver_that_goes_needs_no_image_for_the_next_os(node):
    note(node)
    prepare(node)
    node.install_os(NEWER, "+3")
    assert removal(node).reboot.is_due
