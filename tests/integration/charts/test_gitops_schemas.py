"""Our manifests against the CRDs of Argo CD and Flux, from the folder that GPUFLEET_CRDS names."""

import os
from pathlib import Path

import pytest

from tests.support.gitops import SyncedFleet
from tests.unit.charts.schemas import errors, load, spec_schema

OCI = {"chart": "oci://mirror.example/charts/gpu-operator"}
ARGO = {"argocd_repository": "https://git.example/infra.git", "argocd_project": "gpus", "argocd_destination": "east"}
CASES = [
    ({"gitops": "argocd"}, {"Application"}),
    ({"gitops": "argocd", "gitops_path": "sites/a", **ARGO, **OCI}, {"Application"}),
    ({"gitops": "flux"}, {"HelmRepository", "HelmRelease"}),
    (
        {"gitops": "flux", "gitops_path": "sites/a", "flux_secret": "login", **OCI},
        {"HelmRepository", "HelmRelease", "Kustomization"},
    ),
]


@pytest.fixture(scope="module")
def schemas():
    """By apiVersion and kind."""
    if not os.environ.get("GPUFLEET_CRDS"):
        pytest.skip("GPUFLEET_CRDS names no folder")
    found = (each for file in Path(os.environ["GPUFLEET_CRDS"]).glob("*.yaml") for each in load(file.read_text()))
    return {
        (f"{crd['group']}/{version['name']}", crd["names"]["kind"]): spec_schema({"spec": {"versions": [version]}})
        for crd in (each["spec"] for each in found if each["kind"] == "CustomResourceDefinition")
        for version in crd["versions"]
        if version["served"]
    }


@pytest.mark.parametrize(("variables", "kinds"), CASES)
def test_the_controllers_accept_our_manifests(schemas, variables, kinds):
    fleet = SyncedFleet()
    fleet.operated("a", mig_layout={"1g.5gb": 2})
    fleet.operated("b", ("rocky", "9.5"))
    files = fleet.files(**variables).files
    objects = load(files.get("application.yaml") or files["helmrelease.yaml"])
    specs = {(each["apiVersion"], each["kind"]): each["spec"] for each in objects if each["kind"] != "Namespace"}
    assert {kind for __, kind in specs} == kinds
    for kind, spec in specs.items():
        assert errors(spec, schemas[kind]) == []
        assert errors({**spec, "misspelt": 1}, schemas[kind])
