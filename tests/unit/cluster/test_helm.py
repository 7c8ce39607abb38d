"""How helm and kubectl are started, and what is refused before an upgrade. The objects are invented."""

import json
import os
import random
import shlex
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.field_conflicts import conflicts
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.helm import Helm, WantedRelease
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.kubectl import Kubectl
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host

FROM_REPOSITORY = ["gpu-operator", "--repo=https://charts.example"]


def managed(manager, fields, operation="Update"):
    return {"manager": manager, "operation": operation, "fieldsV1": {"f:spec": fields}}


def policy(*managers, **spec):
    metadata = {"name": "cluster-policy", "managedFields": list(managers)}
    return {"kind": "ClusterPolicy", "metadata": metadata, "spec": spec}


BY_HELM = managed("helm", {"f:driver": {"f:enabled": {}}}, "Apply")
BY_HAND = managed("kubectl-patch", {"f:mig": {"f:strategy": {}}})
PATCHED = policy(BY_HELM, BY_HAND, driver={"enabled": False}, mig={"strategy": "mixed"})


class Programs(Host):
    """helm and kubectl before a release whose ClusterPolicy was patched. The chart renders its values as the spec."""

    def __init__(self, metadata=(("applyMethod", "ssa"),), error=None, installed=()) -> None:
        super().__init__()
        self._metadata, self._error, self._installed = dict(metadata), error, dict(installed)

    def run(self, argv, timeout=60, env=None) -> Completed:
        file = next((Path(word.partition("=")[2]) for word in argv if word.startswith(("--values", "--file"))), None)
        if argv[:2] == ["helm", "template"]:
            rendered = json.dumps(policy(**json.loads(file.read_text())))
            return Completed(1, stderr=self._error) if self._error else Completed(0, f"Pulled: x\n---\n{rendered}")
        if argv[0] == "kubectl":
            return Completed(0, file.read_text() if "create" in argv else json.dumps({"items": [PATCHED]}))
        history = [{"revision": 1, "status": "deployed", "chart": "gpu-operator-v26.7.0"}]
        answers = {"history": history, "metadata": self._metadata, "values": self._installed}
        return Completed(0, json.dumps(answers.get(argv[1 + (argv[1] == "get")], {})))


def preview(programs, *, add=False, **values):
    helm = Helm(programs, "gpu-operator", "gpu-operator", None, None)
    return helm.ensure(WantedRelease(["./chart"], "v26.7.0", json.dumps(values), 1, [], add), check_mode=True)


@pytest.mark.parametrize(("add", "way_to_keep"), [(False, "operator_handoff_values"), (True, "your own values")])
def test_a_field_patched_by_hand_is_refused_in_the_preview_of_an_upgrade(add, way_to_keep):
    with pytest.raises(Refusal, match=r"field_conflict.*spec.mig.strategy \(set by kubectl-patch\)") as refused:
        preview(Programs(), add=add, driver={"enabled": True}, mig={"strategy": "single"})
    remedy = refused.value.findings[0].remedy
    assert way_to_keep in remedy
    assert json.loads(shlex.split(remedy.partition("run: ")[2])[-1]) == [
        {"op": "test", "path": "/metadata/managedFields/1/manager", "value": "kubectl-patch"},
        {"op": "remove", "path": "/metadata/managedFields/1"},
    ]


@pytest.mark.parametrize("values", [{"mig": {"strategy": "mixed"}}, {"mig": None}, {}])
def test_a_patched_field_that_the_chart_repeats_or_leaves_out_is_no_conflict(values):
    assert preview(Programs(), driver={"enabled": True}, **values).changed


@pytest.mark.parametrize("metadata", [{}, {"applyMethod": "csa"}])
def test_without_server_side_apply_a_patched_field_is_no_conflict(metadata):
    assert preview(Programs(metadata), mig={"strategy": "single"}).changed


@pytest.mark.parametrize(
    ("owned", "live", "wanted", "fields"),
    [
        ({"f:env": {}}, {"env": [{"name": "A"}]}, {"env": []}, ["spec.env"]),
        ({"f:selector": {}}, {"selector": {"a": "1"}}, {"selector": {"b": "1"}}, ["spec.selector"]),
        ({"f:labels": {}}, {"labels": {}}, {"labels": {"b": "1"}}, []),
        ({"f:labels": {".": {}, "f:a": {}}}, {"labels": {"a": "1"}}, {"labels": {"b": "1"}}, []),
        ({"f:driver": {}}, {"driver": {"enabled": False}}, {"driver": {"enabled": True}}, []),
        ({"f:on": {}}, {"on": True}, {"on": False}, ["spec.on"]),
        (
            {"f:containers": {'k:{"name":"b"}': {"f:image": {}}}},
            {"containers": [{"name": "a", "image": "1"}, {"name": "b", "image": "2"}]},
            {"containers": [{"name": "b", "image": "1"}]},
            ["spec.containers[b].image"],
        ),
    ],
)
def test_a_conflict_is_what_server_side_apply_takes_for_one(owned, live, wanted, fields):
    found = conflicts(policy(BY_HELM, managed("kubectl-edit", owned), **live), policy(**wanted))
    assert [field for each in found for field in each.fields] == fields


def test_helms_error_does_not_quote_a_secret_of_the_values():
    programs = Programs(error="Error: range can't iterate over map[name:NGC_API_KEY value:s3cretN]")
    with pytest.raises(Refusal, match=r"map\[name:NGC_API_KEY value:\*+\]"):
        preview(programs, driver={"env": {"name": "NGC_API_KEY", "value": "s3cretN"}})


def test_a_diff_shows_no_env_value_whatever_its_name_and_place():
    chance = random.Random(7)
    for __ in range(50):
        name = "".join(chance.choices("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", k=chance.randint(1, 12)))
        old, new = ([{"name": name, "value": value}] for value in ("s3cret-old", "s3cret-new"))
        for shape in chance.choices(
            [
                lambda entries: {"env": entries},
                lambda entries: {"worker": {"extraEnvs": entries}},
                lambda entries: {"env": {entries[0]["name"]: entries[0]["value"]}},
                lambda entries: {"objects": [f"env:\n- name: X\n  value: {entries[0]['value']}"]},
                lambda entries: {"source": f"https://blob.example/a?{entries[0]['value']}"},
            ]
        ):
            diff = preview(Programs({}, installed={"driver": shape(old)}), driver=shape(new)).diff
            assert ("s3cret" in diff, "A hidden value changes: driver." in diff) == (False, True), diff


def test_a_diff_shows_the_paths_of_the_runtime():
    entries = [{"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"}]
    assert entries[0]["value"] in preview(Programs({}), toolkit={"env": entries}).diff


def test_helms_error_loses_any_env_value_and_stays_readable():
    programs = Programs(error="Error: line 1: true is no [map[name:A value:s3cret]]")
    entries = [{"name": name, "value": value} for name, value in (("A", "s3cret"), ("B", "1"), ("C", "true"))]
    with pytest.raises(Refusal, match=r"line 1: true is no \[map\[name:A value:\*+\]"):
        preview(programs, driver={"env": entries})


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a script on PATH, in a working folder that has a kubeconfig and a folder named like the chart."""
    (tmp_path / "gpu-operator").mkdir()
    (tmp_path / "config").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh -e\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(("chart", "version"), [(FROM_REPOSITORY, "remote"), (["gpu-operator"], "local")])
def test_a_folder_named_like_the_chart_counts_only_as_a_path(program, tmp_path, chart, version):
    program("helm", 'if [ -e "$3" ]; then echo version: local; else echo version: remote; fi')
    assert Helm(Host(), "name", "namespace", None, None).chart_version(chart) == version
    assert Path.cwd() == tmp_path


def test_helm_finds_relative_kubeconfigs_from_its_empty_folder(program, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "config:./config")
    program("helm", 'IFS=:; ls "${6#--kubeconfig=}" $KUBECONFIG >&2; echo version: found')
    assert Helm(Host(), "name", "namespace", "config", None).chart_version(FROM_REPOSITORY) == "found"


def test_kubectl_runs_without_the_users_preferences(program, monkeypatch):
    monkeypatch.setenv("KUBERC", "/home/me/.kube/kuberc")
    program("kubectl", """echo '{"items": [{"kuberc": "'$KUBERC'"}]}'""")
    kubectl = Kubectl(Host(), None, None)
    assert kubectl.items("pods") == list(kubectl.each("pods")) == [{"kuberc": "off"}]


def test_the_preview_names_the_keys_that_change_without_their_values():
    changed = preview(Programs({}), driver={"env": ["hunter2"]}, mig={"strategy": "mixed"}).changed_keys
    assert changed == ["driver", "mig"]
