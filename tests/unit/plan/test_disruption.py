import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.action import private_plan, private_report
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.rerun import rerun_command
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.run_files import RunFiles
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan import absence
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.gate import Stage
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.node import Progress, Run
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.outcome import Outcome
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.queue import batches
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import VARIABLES

from tests.support.handoff import details
from tests.support.planning import DRIVER, RUNC, TOOLKIT, codes, plan, refusal, steps, with_handler
from tests.support.rollout_plan import checked, downtime, queued

REBOOT, RESTART = {"gpufleet_allow_reboot": True}, {"gpufleet_allow_restart": "yes"}


@pytest.fixture
def outdated(member):
    """A node whose driver was upgraded under the loaded module."""
    member.machine.install_module("550.200.01")
    member.machine.install_libraries("550.200.01")
    member.machine.smi_fails(18, "Driver/library version mismatch")
    return member


def leave_record(machine, *more_gpus):
    record = {"version": 1, "boot_id": "boot-0", "gpus": [*machine.addresses, *more_gpus], "cut_off": []}
    machine.write(IN_MAINTENANCE, json.dumps(record))


def expose_a_pod(machine):
    spec = {
        "linux": {"cgroupsPath": "a.slice:b:c", "devices": [{"path": "/dev/nvidia0", "major": 195, "minor": 0}]},
        "annotations": {"io.kubernetes.cri.sandbox-name": "train", "io.kubernetes.cri.sandbox-namespace": "ml"},
    }
    machine.write("/run/containerd/io.containerd.runtime.v2.task/k8s.io/c/config.json", json.dumps(spec))


def test_a_reboot_without_permission_is_a_warning_with_the_command(outdated):
    planned = plan(outdated, DRIVER, gpufleet_allow_reboot="false", **RESTART)
    assert (planned.now, planned.slot_stage, codes(planned)) == ([], None, ["reboot_pending"])
    assert planned.findings[0].remedy.endswith("again -e gpufleet_allow_reboot=true")


@pytest.mark.parametrize(("stage", "now"), [(Stage.ONLINE, []), (Stage.IN_SLOT, []), (Stage.DRAINED, ["reboot"])])
def test_only_a_drained_node_is_rebooted(outdated, stage, now):
    assert list(steps(plan(outdated, DRIVER, progress=Progress(DRIVER, stage), **REBOOT))) == now


def test_no_reboot_into_a_kernel_without_a_module(outdated):
    outdated.machine.add_kernel("6.12.100+deb13-amd64")
    assert "6.12.100+deb13-amd64" in refusal(plan(outdated, DRIVER, **REBOOT), "reboot_unsafe")


def test_the_controller_is_not_rebooted(outdated):
    refusal(plan(outdated, DRIVER, run=Run(str, controller_boot_id="boot-1"), **REBOOT), "reboot_unsafe")


def test_a_reboot_that_did_not_help_is_not_repeated(outdated):
    first = plan(outdated, DRIVER, progress=Progress(DRIVER, Stage.DRAINED), **REBOOT)
    refusal(plan(outdated, DRIVER, progress=first.progress, **REBOOT), "step_ineffective")


def test_a_reboot_waits_for_the_result_of_the_other_steps(outdated):
    drained = Progress(DRIVER + TOOLKIT, Stage.DRAINED)
    planned = plan(outdated, None, progress=drained, configured=with_handler(), loaded=RUNC, **REBOOT, **RESTART)
    assert list(steps(planned)) == ["restart"]


def test_a_restart_under_a_kubelet_takes_a_turn(member):
    planned = plan(member, TOOLKIT, configured=RUNC, loaded=RUNC, **RESTART)
    assert (list(steps(planned)), planned.slot_stage) == (["snapshot", "handler"], Stage.IN_SLOT)
    drained = plan(
        member, TOOLKIT, configured=RUNC, loaded=RUNC, container_toolkit_drain_before_restart=True, **RESTART
    )
    assert drained.slot_stage is Stage.DRAINED


def test_a_restart_without_a_kubelet_needs_no_permission(converged):
    assert list(steps(plan(converged, TOOLKIT, configured=RUNC, loaded=RUNC))) == ["snapshot", "handler", "restart"]


def test_a_package_change_waits_where_a_reload_would_cut_pods_off(member):
    upgrade = {"container_toolkit_version": "1.20.0", "container_toolkit_runtime": "none"}
    assert "install" in steps(plan(member, TOOLKIT, **upgrade))
    expose_a_pod(member.machine)
    planned = plan(member, TOOLKIT, **upgrade, **REBOOT)
    assert (planned.now, planned.slot_stage, codes(planned)) == ([], None, ["reload_pending"])
    assert "pod ml/train" in planned.findings[-1].message
    assert plan(member, TOOLKIT, **upgrade, **RESTART).slot_stage is Stage.DRAINED
    drained = plan(member, None, progress=Progress(TOOLKIT, Stage.DRAINED), **upgrade, **RESTART)
    assert "install" in steps(drained)


def test_an_unchanged_node_is_not_held_up(member):
    expose_a_pod(member.machine)
    assert codes(plan(member, DRIVER + TOOLKIT, configured=with_handler(), loaded=with_handler())) == []


def test_a_node_that_a_dead_run_left_cordoned_gets_a_turn_without_permission(member):
    leave_record(member.machine)
    assert plan(member, DRIVER).slot_stage is Stage.IN_SLOT


@pytest.mark.parametrize("roles", [DRIVER, TOOLKIT])
def test_a_node_with_a_faulty_driver_is_not_uncordoned(outdated, roles):
    leave_record(outdated.machine)
    refusal(plan(outdated, roles), "driver_reboot_needed")


def test_a_card_that_a_reboot_lost_keeps_the_node_out(member):
    leave_record(member.machine, "0000:c2:00.0")
    assert "without 0000:c2:00.0" in refusal(plan(member, DRIVER), "gpu_lost")


def test_the_record_keeps_the_cut_off_pods_until_a_reboot(member):
    expose_a_pod(member.machine)
    record = absence.next_record(observe_node(member.machine, 30), will_reload=True)
    member.machine.write(IN_MAINTENANCE, json.dumps(record))
    assert absence.cut_off_pods(observe_node(member.machine, 30)) == ["ml/train"]
    member.machine.write("/proc/sys/kernel/random/boot_id", "boot-2")
    assert absence.cut_off_pods(observe_node(member.machine, 30)) == []


def test_persistence_mode_is_not_worth_a_reload_or_a_drain(member):
    member.machine.add_unit("nvidia-persistenced", "/usr/bin/nvidia-persistenced --no-persistence-mode")
    assert steps(plan(member, DRIVER))["persistence"]["reload"]
    expose_a_pod(member.machine)
    planned = plan(member, DRIVER, **RESTART)
    assert (steps(planned)["persistence"]["reload"], planned.slot_stage) == (False, None)


def test_pods_under_a_kubelet_that_is_down_still_need_the_permission(converged):
    converged.machine.write("/var/lib/kubelet/pods/1234/etc-hosts")
    assert codes(plan(converged, TOOLKIT, configured=with_handler(), loaded=RUNC)) == ["restart_pending"]


def test_batches_keep_the_strictest_limit_and_put_stranded_nodes_and_a_canary_first():
    limits = {"a": "3", "b": "2", "c": "3", "d": "3", "e": "3"}
    hosts = {host: downtime("", in_cluster=False, limit=at, unfinished=host == "d") for host, at in limits.items()}
    found = batches(queued(checked(None, **hosts).lineup), ["idle", *hosts])
    assert found == {"unfinished": [["d"]], "canary": [["a"]], "others": [["b", "c"], ["e"]]}


def test_the_command_repeats_the_run_but_no_foreign_variable():
    options = {"args": ("my site.yml",), "inventory": ("prod",), "extra_vars": ("@vault.yml", "pw=hunter2")}
    command = rerun_command(
        options, {"pw": "hunter2", "host_driver_state": "absent"}, VARIABLES, "gpu1", "gpufleet_allow_reboot"
    )
    assert command == (
        "ansible-playbook 'my site.yml' -i prod -e @vault.yml -e '{\"host_driver_state\": \"absent\"}' "
        "--limit gpu1 -e gpufleet_allow_reboot=true  # and your other options"
    )


@pytest.mark.parametrize("name", ["operator_handoff_values", "gpufleet_break_lock"])
def test_the_command_repeats_neither_values_nor_the_breaking_of_a_lock(name):
    command = rerun_command({"extra_vars": (f"{name}=x",)}, {name: "x"}, [name], None)
    assert command == "ansible-playbook gpufleet.nvidia.site  # and your other options"


def test_the_table_has_a_row_for_failed_and_unreachable_hosts(tmp_path, monkeypatch):
    files = RunFiles(tmp_path / "run-files")
    for action in (private_plan, private_report):
        monkeypatch.setattr(action, "RunFiles", lambda: files)
    summary = {"gpus": "8 x H100", "driver": "580.1 open", "owner": "packages", "pending": "gpu_lost"}
    files.write(Outcome(columns={**summary, "pending": "-"}), "a")
    files.write(Outcome(columns=summary), "b")
    play = {"ansible_play_hosts_all": ["a", "b", "c"], "ansible_play_hosts": ["a", "b"]}
    for host, result in {"b": {"failed": True, "msg": "Gone."}, "c": {"unreachable": True, "msg": "No route."}}.items():
        private_plan._for_later_plays(Mock(vars={**play, "inventory_hostname": host}), result)
    task = Mock(vars=play, args={"playbook": "site"})
    nodes = private_report._work(task)["ansible_stats"]["data"]["gpufleet_site"]["nodes"]
    assert task.say.call_args.args[0].splitlines() == [
        "NODE  GPUS      DRIVER      OWNER     PENDING           OUTCOME",
        "a     8 x H100  580.1 open  packages  -                 -",
        "b     8 x H100  580.1 open  packages  FAILED: gpu_lost  FAILED",
        "c     ?         ?           ?         FAILED            UNREACHABLE",
    ]
    assert [each["error"] for each in nodes.values()] == [None, "Gone.", "No route."]


@pytest.mark.parametrize(
    ("managed", "accepted", "found"), [(False, False, ["reboot_unsafe"]), (True, False, []), (False, True, [])]
)
def test_no_reboot_loses_mig_instances_unasked(outdated, managed, accepted, found):
    outdated.machine.remove("/proc/9/comm")
    outdated.details = replace(details(_3g_20gb=2), mig_managed=managed)
    assert codes(plan(outdated, DRIVER, node_maintenance_accept_mig_loss=accepted, **REBOOT)) == found
