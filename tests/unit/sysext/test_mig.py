import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.sysext.health import cdi_fault

from tests.support.planning import codes, steps

QUERY = "nvidia-smi --query-gpu=memory.total,mig.mode.current,mig.mode.pending --format=csv,noheader,nounits"
INSTANCE = "  MIG 3g.20gb     Device  0: (UUID: MIG-1)\n"


@pytest.mark.parametrize(("instances", "planned"), [("", ([], ["cdi_spec_deferred"])), (INSTANCE, (["cdi"], []))])
def test_a_spec_that_the_boot_could_not_write_is_no_fault_and_waits_for_instances(working, instances, planned):
    working.machine.remove("/var/run/cdi/nvidia.yaml")
    working.machine.answers[QUERY] = Completed(0, "40960, Enabled, Enabled\n")
    working.machine.answers["nvidia-smi -L"] = Completed(0, f"GPU 0: NVIDIA Invented GPU (UUID: GPU-1)\n{instances}")
    node = observe_node(working.machine, 30)
    assert cdi_fault(node, node.sysext) is None
    assert (list(steps(working.plan())), codes(working.plan())) == planned
