"""DRA, which needs the newer drivers of the Ubuntu profile."""

import pytest

from tests.support.fleet import REBOOT, RESTART, prove, run

PROFILE = "ubuntu"
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("desired", ["-eoperator_handoff_stack=dra", "-eoperator_handoff_allocator=auto"])
def test_a_claim_gets_a_gpu_and_no_device_plugin_joins(lab, desired):
    run(lab, "site", RESTART, REBOOT)
    try:
        run(lab, "handoff", desired)
        prove(lab)
        assert lab.kubectl("get", "resourceslices", "-o", "name").stdout.count("\n") == 2
        assert lab.kubectl("get", "pods,resourceclaims", "-o", "name").stdout == ""
        assert run(lab, "handoff", desired).changed == 0
        assert "[allocator_conflict]" in run(lab, "handoff", "-eoperator_handoff_allocator=device_plugin", rc=2).text
    finally:
        lab.remove_handoff()
