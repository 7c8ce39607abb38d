import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.kubectl_host import ClusterHasAnswered, retrying
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.run_files import RunFiles

from tests.support.api_objects import API_RESOURCES, API_VERSIONS, RESOURCES, cluster_policy, observe

CORE = "nodes\npods\ndaemonsets.apps\n"
INCOMPLETE = "error: unable to retrieve the complete list of server APIs: {0}: stale GroupVersion discovery: {0}"


@pytest.mark.parametrize(
    ("answer", "missing"),
    [
        (Completed(0, ""), "nodes"),
        (Completed(1, "", "error: the server has a bad day"), "nodes"),
        (Completed(1, CORE, "error: the server has a bad day"), "nvidia.com"),
        (Completed(1, f"{CORE}nvidiadrivers.nvidia.com\n", INCOMPLETE.format("nvidia.com/v1")), "nvidia.com"),
        (Completed(1, RESOURCES, INCOMPLETE.format("resource.k8s.io/v1beta1")), "resource.k8s.io"),
    ],
)
def test_a_failed_discovery_is_an_outage_and_not_a_cluster_without_a_policy(machine, answer, missing, tmp_path):
    machine.answers[API_RESOURCES] = answer
    said, files = [], RunFiles(tmp_path / "run-files")
    files.write(ClusterHasAnswered())
    with pytest.raises(Refusal, match=f"about {missing}"):
        retrying(lambda request, arguments: request(*arguments), files, 0, said.append)(
            observe, (machine, [cluster_policy()])
        )
    assert said[0].startswith("Waiting up to 0 s for the API server")


@pytest.mark.parametrize("broken", ["metrics.k8s.io/v1beta1", "metrics.nvidia.com/v1"])
def test_a_broken_aggregated_api_is_harmless(machine, broken):
    machine.answers[API_VERSIONS] = Completed(0, f"v1\napps/v1\nnvidia.com/v1\n{broken}\n")
    machine.answers[API_RESOURCES] = Completed(1, RESOURCES, INCOMPLETE.format(broken))
    assert observe(machine, [cluster_policy(mig={"strategy": "mixed"})]).policy.mig_strategy == "mixed"
