import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._acceptance import bandwidth

# Invented.
ROW = "  1073741824  268435456  float  sum  -1  9000.5  119.30  208.77  0  9001.0  119.29  208.70  0\n"
CHECKED = "# Out of bounds values : 0 OK\n"


def test_a_real_run_counts_at_its_largest_size(sample):
    log = sample("nccl-allreduce-a100-pass.txt")
    assert (bandwidth.read_bandwidth(log), bandwidth.wrong_values(log)) == (231.72, None)


@pytest.mark.parametrize(
    ("log", "measured"),
    [(ROW + CHECKED, 208.77), (ROW, None), (CHECKED, None), (ROW[:50] + "NCCL WARN x\n" + CHECKED, None), ("", None)],
)
def test_only_a_whole_run_has_a_bandwidth(log, measured):
    assert bandwidth.read_bandwidth(log) == measured


@pytest.mark.parametrize(
    ("floor", "peers", "code"),
    [
        (0, [], "bandwidth_unjudged"),
        (200, [], None),
        (201, [200], "bandwidth_low"),
        (0, [235], None),
        (100, [236], "bandwidth_low"),
        # One very fast or very slow peer does not move the measure.
        (0, [200, 205, 900], None),
        (0, [20, 400, 400], "bandwidth_low"),
    ],
)
def test_200_gb_per_second_are_judged_by_the_floor_and_the_peers(floor, peers, code):
    found = bandwidth.judge(200, floor, peers)
    assert (found and found.code) == code


def test_exactly_a_slow_minority_fails():
    rng = random.Random(16)
    for __ in range(200):
        usual, healthy = rng.uniform(10, 900), rng.randrange(1, 12)
        fleet = [usual * rng.uniform(0.95, 1.05) for __ in range(healthy)]
        fleet += [usual * rng.uniform(0.1, 0.75) for __ in range(rng.randrange(1, healthy + 1))]
        failed = [bool(bandwidth.judge(each, 0, fleet[:at] + fleet[at + 1 :])) for at, each in enumerate(fleet)]
        assert failed == [at >= healthy for at in range(len(fleet))]
