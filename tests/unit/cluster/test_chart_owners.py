"""Releases that a controller of RKE2, k3s or k0s runs from an object. The objects are invented."""

import json
from dataclasses import asdict, replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.helm_charts import KINDS, observe_chart_owners
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.kubectl import Kubectl
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.support.handoff import Fleet
from tests.support.transition import LiveFleet

RANCHER, K0S = KINDS
RIGHT = {"verb": "list", "group": "helm.cattle.io", "resource": "helmcharts"}


def chart(name="gpu-operator", namespace="kube-system", kind="HelmChart", annotations=(), **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": dict(annotations)}
    return {"kind": kind, "metadata": metadata, "spec": {"valuesContent": "password: hunter2", **spec}}


@pytest.fixture
def fleet(machine):
    def build(item, kind=RANCHER, *, allowed=True, ours=False):
        answer = Completed(0, "yes\n") if allowed else Completed(1, "no\n")
        machine.answers[f"kubectl auth can-i list {kind} --all-namespaces"] = answer
        listed = Completed(0, json.dumps({"items": [item]}))
        machine.answers["kubectl"] = listed if allowed else Completed(1, stderr="Error from server (Forbidden)")
        live = LiveFleet()
        live.operator()
        live.join("a")
        live.release_found = replace(live.release_found, ours=ours)
        live.state.resources.append(kind)
        live.chart_owners = lambda kinds: observe_chart_owners(Kubectl(machine, None, None), kinds)
        return live

    return build


@pytest.mark.parametrize(
    ("item", "kind"),
    [
        (chart(targetNamespace="gpu-operator"), RANCHER),
        (chart(namespace="gpu-operator"), RANCHER),
        (chart("k0s-addon-chart-gpu", kind="Chart", namespace="kube-system", releaseName="gpu-operator"), K0S),
    ],
)
def test_a_release_that_comes_from_an_object_is_left_to_its_controller(fleet, item, kind):
    item["spec"].update({"namespace": "gpu-operator"} if kind == K0S else {})
    live, owner = fleet(item, kind), f"{item['kind']} {item['metadata']['namespace']}/{item['metadata']['name']}"
    preparation = live.preparation(output_dir="/out")
    assert (preparation.delivers, list(preparation.files)) == (False, ["migration-values.yaml"])
    assert owner in preparation.pending.message
    (finding,) = Fleet.plan(live, adopt=True).findings
    assert (finding.code, owner in finding.message) == ("managed_elsewhere", True)
    assert "hunter2" not in str(asdict(live.chart_owners([kind])))


def test_a_release_that_its_controller_has_yet_to_install_is_not_installed(fleet):
    live = fleet(chart(targetNamespace="gpu-operator"))
    live.state, live.release_found = replace(live.state, components=[], policy=None), None
    (finding,) = Fleet.plan(live).findings
    assert finding.message.startswith("Release gpu-operator/gpu-operator is run by HelmChart kube-system/gpu-operator")


@pytest.mark.parametrize(
    "item",
    [
        chart(),
        chart("traefik", targetNamespace="gpu-operator"),
        chart(targetNamespace="gpu-operator", annotations={"helmcharts.helm.cattle.io/unmanaged": "true"}),
    ],
)
def test_another_releases_object_changes_nothing(fleet, item):
    assert fleet(item).preparation(adopt=True).delivers


@pytest.mark.parametrize("ours", [True, False])
def test_only_changing_somebody_elses_release_takes_the_right_to_list_them(fleet, ours):
    live = fleet(chart(), allowed=False, ours=ours)
    asked = []
    live.require_rights = asked.extend
    live.preparation(adopt=True)
    assert (RIGHT in asked) != ours
    asked.clear()
    Fleet.plan(live, adopt=True)
    assert (RIGHT in asked) != ours


def test_a_list_that_fails_is_not_taken_for_an_empty_one(fleet, machine):
    live = fleet(chart())
    machine.answers["kubectl"] = Completed(1, stderr="connection refused")
    with pytest.raises(Refusal, match="connection refused"):
        live.preparation()


def test_a_release_of_ranchers_fleet_is_left_to_it(fleet):
    live = fleet(chart())
    live.state.components[0].labels["objectset.rio.cattle.io/hash"] = "1"
    assert "Rancher's Fleet" in live.preparation(output_dir="/out").pending.message
