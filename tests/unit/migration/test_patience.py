from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MIGRATION
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.settling import once_settled
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import A100


@pytest.mark.parametrize(
    ("migrated", "away", "pauses", "ready"),
    [(True, 0, 0, True), (True, 2, 2, True), (True, 99, 15, False), (False, 2, 0, False)],
)
def test_a_resumed_run_waits_for_a_runtime_that_the_toolkit_restarts(machine, migrated, away, pauses, ready):
    machine.add_device(A100)
    machine.add_process(9, "/usr/bin/kubelet")
    if migrated:
        machine.write(MIGRATION)
    node, paused = observe_node(machine, 30), []

    def observe():
        cri = CriStatus(7, len(paused) >= away, "", None)
        return PlanBuilder(replace(node, runtime=replace(node.runtime, cri=cri)), read_settings({}), None)

    assert (once_settled(observe, paused.append).node.runtime.cri.ready, len(paused)) == (ready, pauses)
