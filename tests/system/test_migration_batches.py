"""A migration of more than one node at a time."""

import json
import re

import pytest

from tests.lab import hardware
from tests.support.fleet import REGISTRY, RESTART, run
from tests.support.migration import PERMITTED, driver_owner, extremes, is_in_service, start_workload

pytestmark = pytest.mark.slow


def test_a_batch_follows_the_canary_and_one_failure_does_not_strand_its_neighbour(lab, tmp_path):
    lab.node("cpu1").reset(cards=(hardware.L4,))
    run(lab, "site", RESTART)
    run(lab, "handoff", REGISTRY)
    run(lab, "verify")
    start_workload(lab)
    hook = tmp_path / "hook.yml"
    hook.write_text(json.dumps([{"ansible.builtin.fail": {"msg": "Not fit"}, "when": "inventory_hostname == 'cpu1'"}]))
    desired = (*PERMITTED, "-egpufleet_max_unavailable=2")

    text = run(lab, "migrate", *desired, f"-enode_migration_before_uncordon={hook}", rc=2).text
    outcomes = dict(re.findall(r"(?m)^(\w+) +(migrated|FAILED)", text))
    assert outcomes == {"gpu1": "migrated", "gpu2": "migrated", "cpu1": "FAILED"}, text
    assert [is_in_service(node) for node in lab.gpu_nodes] == [True, True, False]

    run(lab, "migrate", *desired)
    assert {(driver_owner(node), is_in_service(node)) for node in lab.gpu_nodes} == {("operator", True)}
    assert (extremes().most_nodes_out, extremes().fewest_pods_ready >= 1) == (2, True)
