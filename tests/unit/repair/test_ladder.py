"""The choice of steps, and the record of those taken. All faults are invented, and so is the stored record."""

import json
import random
import time
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._repair.ladder import (
    Means,
    Symptom,
    ladder_for,
    symptoms_of,
    widespread,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._repair.record import Record, Repaired, parse_record

from tests.support import gpu_reports
from tests.support.handoff import Fleet

STORED = (Path(__file__).parent / "fixtures/repair-v1.json").read_text()
ALL_MEANS = Means(may_reset=True, may_reboot=True)


def symptom(action, uuid="GPU-0"):
    return Symptom(f"needs_{action}", action, Finding("invented", "error", "Invented.", ""), uuid)


def steps_for(*gpus, **readings):
    fleet = Fleet()
    fleet.add("a", hardware=gpu_reports.hardware(*gpus, **readings))
    symptoms = symptoms_of(fleet.members["a"])
    return ladder_for(symptoms, Record(), ALL_MEANS).steps if symptoms else None


@pytest.mark.parametrize(("number", "steps"), [(13, None), (119, ["reset", "reboot"]), (79, ["reboot"])])
def test_an_xid_gets_the_steps_that_fit_it(number, steps):
    assert steps_for(log=gpu_reports.xid(number)) == steps


def test_one_card_that_must_be_replaced_spares_the_node_every_step():
    assert steps_for(gpu_reports.REMAP_PENDING, gpu_reports.REMAP_FAILED) == []


def test_run_after_run_each_step_is_taken_once_in_order_and_only_if_it_may_be():
    dice, seen = random.Random(1), set()
    for __ in range(2000):
        record = Record()
        for __ in range(5):
            actions = dice.choices(["reset", "reboot", "inspect", "replace"], [8, 2, 2, 1], k=dice.randint(1, 3))
            symptoms = [symptom(action, dice.choice(["GPU-0", "GPU-1", None])) for action in actions]
            may_reboot = dice.random() < 0.5
            means = Means(may_reboot or dice.random() < 0.5, may_reboot, dice.random() < 0.2, dice.choice([None, "x"]))
            ladder = ladder_for(symptoms, record, means)
            if "reset" in ladder.steps:
                assert (means.may_reset, means.no_reset, "reboot" in actions) == (True, False, False)
                assert all(each.uuid for each in symptoms if each.action == "reset")
            if "reboot" in ladder.steps:
                assert (means.may_reboot, means.no_reboot) == (True, None)
            assert ladder.then
            assert not (ladder.steps and "replace" in actions)
            # A run may be killed after any step.
            taken = ladder.steps[: dice.randint(0, 2)]
            record = parse_record(replace(record, tried=[*record.tried, *taken]).as_text(), "")
        seen.add(tuple(record.tried))
    assert seen == {(), ("reset",), ("reboot",), ("reset", "reboot")}


@pytest.mark.parametrize(("hours_ago", "cause", "steps"), [(71, "reboot", 0), (73, "reboot", 1), (1, "other", 1)])
def test_only_two_recent_repairs_of_the_same_fault_count_against_a_third(hours_ago, cause, steps):
    history = [Repaired(["needs_reboot"], time.time()), Repaired([f"needs_{cause}"], time.time() - hours_ago * 3600)]
    assert len(ladder_for([symptom("reboot")], Record(history=history), ALL_MEANS).steps) == steps


@pytest.mark.parametrize(("limit", "nodes", "most"), [("5%", 4, 2), ("5%", 100, 5), ("1", 100, 1)])
def test_a_fault_is_widespread_above_the_limit_and_other_faults_are_still_repaired(limit, nodes, most):
    def refused(alike):
        fleet = {f"gpu{number}": [symptom("reset")] * 2 for number in range(alike)}
        return len(widespread({**fleet, "other": [symptom("reboot")]}, limit, nodes))

    assert (refused(most), refused(most + 1)) == (0, most + 1)


def test_a_record_of_version_1_opens_whole():
    assert json.loads(parse_record(STORED, "").as_text()) == json.loads(STORED)


@pytest.mark.parametrize("change", [{"version": 2}, {"history": [1]}, {"history": [{"time": 1}]}, {"tried": None}])
def test_a_newer_or_damaged_record_is_refused_by_its_place(change):
    with pytest.raises(Refusal, match=r"record_unreadable.*The place"):
        parse_record(json.dumps({**json.loads(STORED), **change}), "The place")
