"""upgrade and patch on nodes with the operator's driver. The tests follow one another."""

import pytest

from tests.support.fleet import REBOOT, REGISTRY, RESTART, run, table
from tests.support.migration import is_in_service, kube_node
from tests.support.patching import patch

pytestmark = pytest.mark.slow
OLD, NEW = "580.105.08", "580.126.20"
OPERATOR = (RESTART, REGISTRY, "-egpufleet_driver_owner=operator")
SKIP = "nvidia.com/gpu-driver-upgrade.skip"


def to(version):
    return (*OPERATOR, f"-eoperator_handoff_driver_version={version}")


def loaded(lab):
    return [node.run("cat /sys/module/nvidia/version").stdout.strip() for node in lab.gpu_nodes]


def configured(lab):
    return lab.kubectl("get", "clusterpolicies", "-o", "jsonpath={.items[0].spec.driver.version}").stdout


def is_at_rest(node):
    metadata = kube_node(node)["metadata"]
    state = metadata["labels"].get("nvidia.com/gpu-driver-upgrade-state", "upgrade-done")
    marks = {SKIP, "gpufleet.nvidia/driver-upgrade"} & {*metadata["labels"], *metadata["annotations"]}
    return is_in_service(node) and state == "upgrade-done" and not marks


@pytest.fixture(scope="module")
def fleet(lab):
    run(lab, "site", *OPERATOR)
    run(lab, "handoff", *to(OLD), "-egpufleet_max_unavailable=2")
    return lab


def test_an_image_that_is_missing_changes_nothing(fleet):
    assert "[driver_image_unavailable]" in run(fleet, "upgrade", *to("580.999.01"), rc=2).text
    assert (configured(fleet), all(map(is_at_rest, fleet.gpu_nodes))) == (OLD, True)


def test_a_driver_that_never_gets_ready_is_put_back_and_stops_the_rollout(fleet):
    fleet.node("gpu1").break_driver_pod(NEW)
    outcomes = table(run(fleet, "upgrade", *to(NEW), "-eoperator_handoff_verify_timeout=45", rc=2).text)
    assert outcomes == {"gpu1": "FAILED, rolled back", "gpu2": "not started: an earlier node failed"}
    assert (configured(fleet), loaded(fleet), all(map(is_at_rest, fleet.gpu_nodes))) == (OLD, [OLD, OLD], True)
    fleet.node("gpu1").break_driver_pod(None)


def test_a_node_outside_the_run_keeps_its_driver_until_a_later_one(fleet):
    assert table(run(fleet, "upgrade", *to(NEW), "--limit=gpu1").text) == {"gpu1": "upgraded"}
    assert (loaded(fleet), list(map(is_at_rest, fleet.gpu_nodes))) == ([NEW, OLD], [True, False])
    assert table(run(fleet, "upgrade", *to(NEW)).text) == {"gpu1": "nothing to do: up to date", "gpu2": "upgraded"}
    assert (loaded(fleet), all(map(is_at_rest, fleet.gpu_nodes))) == ([NEW, NEW], True)
    assert run(fleet, "handoff", *to(NEW), "--check").changed == 0


def test_under_gitops_the_values_are_written_and_the_next_run_goes_on(fleet, tmp_path):
    files = ("-eoperator_handoff_delivery=files", f"-eoperator_handoff_output_dir={tmp_path}", "--limit=gpu1")
    assert "[values_pending]" in run(fleet, "upgrade", *to(OLD), *files).text
    assert (OLD in (tmp_path / "upgrade-values.yaml").read_text(), configured(fleet)) == (True, NEW)
    fleet.kubectl(
        "patch",
        "clusterpolicies",
        "cluster-policy",
        "--type=merge",
        "-p",
        f'{{"spec":{{"driver":{{"version":"{OLD}"}}}}}}',
    )
    assert table(run(fleet, "upgrade", *to(OLD), *files).text) == {"gpu1": "upgraded"}
    assert loaded(fleet) == [OLD, NEW]


def test_the_operators_driver_follows_a_patched_kernel(fleet):
    node, release = fleet.node("gpu1"), fleet.archive.publish_newer_kernel()
    patch(fleet, node, REBOOT, REGISTRY, ends="patched, rebooted")
    assert (node.kernel(), loaded(fleet)[0]) == (release, OLD)
