"""What only a real API server and scheduler show: admission, preemption, and a pod that gets past the cordon."""

import json

import pytest

from tests.support.fleet import REGISTRY, RESTART, pod_spec, ready_pods, run, start
from tests.support.migration import PERMITTED, driver_owner, is_in_service

pytestmark = pytest.mark.slow
FIRST = (*PERMITTED, "--limit=gpu1")
POLICY = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: registries}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: "!object.spec.containers.exists(each, each.image.contains('cuda-sample'))"
      message: samples are not trusted here
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: registries}
spec: {policyName: registries, validationActions: [Deny]}
"""


@pytest.fixture(scope="module")
def served(prepared):
    run(prepared, "handoff", REGISTRY, RESTART)


def on_first(lab, *, gpu=True, **extra):
    spec = pod_spec(nodeSelector={"kubernetes.io/hostname": lab.node("gpu1").kubernetes_name}, **extra)
    spec["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}} if gpu else {}
    return spec


def our_events(lab):
    events = json.loads(lab.kubectl("get", "events", "--field-selector=source=gpufleet", "-ojson").stdout)["items"]
    return {each["metadata"]["name"]: each["count"] for each in events}


def test_verify_passes_a_tight_quota_and_preempts_nothing(served, fleet):
    fleet.kubectl("create", "namespace", "tight")
    fleet.kubectl("create", "quota", "one", "--namespace=tight", "--hard=pods=1,requests.cpu=1,limits.memory=1Gi")
    assert run(fleet, "verify", "-eoperator_handoff_verify_namespace=tight").text.count("a pod used a GPU") == 2
    fleet.kubectl("create", "priorityclass", "spot", "--value=-10")
    start(fleet, "Pod", "spot", on_first(fleet, priorityClassName="spot"))
    text = run(fleet, "verify", rc=2).text
    assert ("[gpus_busy]" in text, text.count("a pod used a GPU"), len(ready_pods(fleet, "spot"))) == (True, 1, 1), text
    for arguments in (("site",), ("handoff", REGISTRY), ("verify", "--check")):
        assert run(fleet, *arguments).changed == 0


def test_a_denied_test_pod_and_stranded_dns_refuse_their_nodes_before_the_cordon(served, fleet):
    of_the_setup = our_events(fleet)
    fleet.kubectl("apply", "--filename=-", stdin=POLICY)
    try:
        start(fleet, "Deployment", "coredns", on_first(fleet, gpu=False))
        text = " ".join(run(fleet, "migrate", *PERMITTED, rc=2).text.split())
    finally:
        fleet.kubectl("delete", "--filename=-", stdin=POLICY)
    for part in ("gpu1 REFUSED: essential_pod_stranded", "gpu2 REFUSED: pod_denied", "samples are not trusted here"):
        assert part in text, text
    assert our_events(fleet) == of_the_setup


def test_a_gpu_pod_that_tolerates_the_cordon_stops_the_drain_and_the_node_is_restored(served, fleet):
    node = fleet.node("gpu1")
    start(fleet, "Deployment", "sticky", on_first(fleet, tolerations=[{"operator": "Exists"}]))
    text = run(fleet, "migrate", *FIRST, rc=2).text
    for part in ("[pod_tolerates_cordon]", "[pod_returned] Deployment default/sticky", "[driver_packages_unproven]"):
        assert part in text, text
    assert (driver_owner(node), is_in_service(node)) == ("host", True)
