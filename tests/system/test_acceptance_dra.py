"""The levels of `verify` under DRA, where only the scheduler knows which GPUs are free."""

import json
import re

import pytest

from tests.lab import hardware
from tests.support.fleet import RESTART, pod_spec, run, start

PROFILE = "ubuntu"
pytestmark = pytest.mark.slow
ONE_NODE = ("--limit=gpu1",)


def test_a_claim_gets_all_gpus_unless_a_job_has_one(lab):
    lab.node("gpu1").reset(cards=(hardware.L4,) * 2, nouveau=False)
    run(lab, "site", RESTART, *ONE_NODE)
    run(lab, "handoff", "-eoperator_handoff_stack=dra", "-eoperator_handoff_allow_partial=true", *ONE_NODE)
    level = ("-eoperator_handoff_verify_level=bandwidth", "-eoperator_handoff_verify_min_bandwidth=100", *ONE_NODE)
    assert re.search(r"(?m)^gpu1 .* bandwidth +200.0 +passed", run(lab, "verify", *level).text)

    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "job"}}
    lab.kubectl("create", "-f", "-", stdin=json.dumps({**claim, "spec": {"devices": {"requests": [request]}}}))
    start(lab, "Pod", "job", pod_spec(resourceClaims=[{"name": "gpu", "resourceClaimName": "job"}]))
    assert re.search(r"(?m)^gpu1 .* pod +- +not checked: gpus_busy", run(lab, "verify", *level, rc=2).text)
    left = lab.kubectl("get", "pods,resourceclaims", "-o", "name").stdout.split()
    assert left == ["pod/job", "resourceclaim.resource.k8s.io/job"]
