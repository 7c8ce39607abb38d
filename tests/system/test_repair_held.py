"""repair on a node that patch keeps out of service, under a standalone device plugin."""

import pytest

from tests.support.fleet import REBOOT, RESTART, hook, is_cordoned, run, table
from tests.support.patching import await_gpus, patch

pytestmark = pytest.mark.slow
ONE = "--limit=gpu1"


def test_a_fault_that_comes_during_a_patch_is_repaired_and_patch_ends_the_outage(lab, tmp_path):
    node = lab.node("gpu1")
    node.run("apt-get update -qq; apt-get install -y lsof")
    run(lab, "site", RESTART, ONE)
    run(lab, "handoff", RESTART, ONE, "-eoperator_handoff_allow_partial=true", "-eoperator_handoff_stack=device_plugin")
    await_gpus(node)
    lab.archive.publish(newer_packages=True)
    breaks = hook(tmp_path, "before_drain", {"ansible.builtin.command": "/usr/lib/lab/boot fault remap_pending 0"})
    assert "This fault is new" in run(lab, "patch", REBOOT, ONE, breaks, rc=2).text

    text = run(lab, "repair", REBOOT, ONE, f"-enode_repair_evidence_dir={tmp_path}/evidence").text
    assert (table(text), "keeps the GPUs open" in text) == ({"gpu1": "repaired by a reboot; now run patch"}, True)
    assert is_cordoned(lab, node)
    patch(lab, node, ends="FAILED, rolled back")
