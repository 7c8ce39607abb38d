import os
import subprocess
import sys

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.lease import (
    RELEASE,
    Answer,
    Slot,
    SlotRequest,
    obstacles,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.job import has_ended, this_job

LIVE, EXPIRED = Slot("other", 0, 200), Slot("other", 0, 50)


def waits_for(slots, out, names, limit=1):
    return sorted(obstacles(slots, out, SlotRequest("mine", names, 60, limit), now=100, etcd={}).in_the_way)


@pytest.mark.parametrize(
    ("slots", "out", "names", "limit", "expected"),
    [
        ({}, [], ["a"], 1, []),
        ({"b": LIVE}, [], ["a"], 1, ["b"]),
        ({"b": LIVE}, ["b"], ["a"], 2, []),
        ({"b": LIVE}, [], ["a", "c"], 2, ["b"]),
        ({"a": LIVE}, ["a"], ["a"], 5, ["a"]),
        ({"b": EXPIRED}, [], ["a"], 1, []),
        ({"a": EXPIRED}, ["a", "b"], ["a"], 1, []),
        ({RELEASE: LIVE}, [], ["a"], 1, []),
        ({"b": LIVE}, ["c"], [RELEASE], 1, []),
        ({RELEASE: LIVE}, [], [RELEASE], 1, [RELEASE]),
    ],
)
def test_a_job_waits_only_for_live_slots_that_are_in_its_way(slots, out, names, limit, expected):
    assert waits_for(slots, out, names, limit) == expected


@pytest.mark.parametrize("slots", [{}, {"b": EXPIRED}])
def test_a_node_that_nobody_is_bringing_back_counts_and_is_not_waited_for(slots):
    with pytest.raises(Refusal, match=r"too_many_unavailable.* b is still out"):
        waits_for(slots, ["b"], ["a"])


def test_a_job_whose_own_slots_fill_the_limit_waits_for_them():
    slots = {"b": Slot("mine", 0, 200)}
    assert obstacles(slots, ["b"], SlotRequest("mine", ["a"], 60), 100, {}) == Answer(slots, is_full=True)


def test_only_a_job_of_this_controller_is_known_to_have_ended():
    module = this_job.__module__
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    over = subprocess.check_output(
        [sys.executable, "-c", f"import {module} as j; print(j.this_job())"], env=env, text=True
    )
    elsewhere = over.rpartition("/")[0] + "/0123456789ab"
    assert [has_ended(job) for job in (over.strip(), this_job(), elsewhere, "a person")] == [True, False, False, False]
