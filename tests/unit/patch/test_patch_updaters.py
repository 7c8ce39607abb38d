"""The drop-ins that keep automatic updates off an invented machine."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import PATCH
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch import updaters
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.steps import end_patch

FOLDER = "/etc/systemd/system/apt-daily-upgrade.service.d"
DROP_IN = f"{FOLDER}/gpufleet-patch.conf"
MODULE = SimpleNamespace(selinux_enabled=lambda: False)


@pytest.fixture
def node(machine):
    machine.answers["systemctl daemon-reload"] = Completed(0)
    machine.add_unit("apt-daily-upgrade", active="inactive")
    return machine


def test_only_an_updater_that_is_there_gets_a_drop_in_which_lasts_while_the_record_does(node):
    updaters.keep_updaters_off(MODULE, node)
    assert node.glob("/etc/systemd/system/*/gpufleet-patch.conf") == [DROP_IN]
    assert node.read(DROP_IN).splitlines()[1:] == ["[Unit]", f"ConditionPathExists=!{PATCH}"]
    assert ["systemctl", "daemon-reload"] in map(list, node.commands)


def test_a_machine_without_one_is_not_touched(machine):
    updaters.keep_updaters_off(MODULE, machine)
    assert (machine.glob("/etc/systemd/system/*.d"), [each[1] for each in machine.commands]) == ([], ["show"])


def test_one_that_is_at_work_is_waited_for_behind_its_drop_in(node, monkeypatch):
    def polls(__):
        yield 0
        assert node.exists(DROP_IN)
        node.add_unit("apt-daily-upgrade", active="inactive")
        yield 1

    node.add_unit("apt-daily-upgrade", active="activating")
    monkeypatch.setattr(updaters, "polls", polls)
    updaters.keep_updaters_off(MODULE, node)
    assert [each[1] for each in node.commands] == ["show", "daemon-reload", "show", "show"]


def test_one_that_never_ends_is_named_and_not_stopped(node, monkeypatch):
    node.add_unit("dnf-automatic", active="activating")
    monkeypatch.setattr(updaters, "polls", lambda __: range(2))
    with pytest.raises(Refusal, match=r"neighbour_at_work.*dnf-automatic\.service is still running"):
        updaters.keep_updaters_off(MODULE, node)
    assert {each[1] for each in node.commands} == {"show", "daemon-reload"}


@pytest.mark.parametrize("theirs", [[], [f"{FOLDER}/override.conf"]])
def test_the_end_removes_what_is_ours_and_may_come_twice(node, theirs):
    for path in (PATCH, *theirs):
        node.write(path)
    updaters.keep_updaters_off(MODULE, node)
    for __ in range(2):
        end_patch(MODULE, node)
    assert (node.glob(f"{FOLDER}/*"), node.exists(FOLDER), node.exists(PATCH)) == (theirs, bool(theirs), False)
