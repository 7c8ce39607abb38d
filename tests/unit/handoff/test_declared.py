"""gpufleet_declared, and how an invented host compares with it."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.cards import MODELS, device_named
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.declared import describe, differences
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.declared import read_declaration
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.handoff import CONTAINERD, FROM_OPERATOR, details

DECLARED = {"gpu": "20f1", "count": 1, "os": "ubuntu24.04", "runtime": "containerd"}


@pytest.mark.parametrize("typed", ["2330", 2330, "0x2330", "10DE:2330", "h100 sxm", "NVIDIA H100 80GB HBM3"])
def test_a_card_is_named_by_its_id_or_its_model(typed):
    assert read_declaration({**DECLARED, "gpu": typed}).gpu == "2330"


@pytest.mark.parametrize("typed", ["cri-o", "crio", "CRIO"])
def test_a_runtime_is_named_in_either_case(typed):
    assert read_declaration({**DECLARED, "runtime": typed}).runtime == "cri-o"


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"gpu": "H100"}, "one of H100 NVL, H100 SXM, H100 PCIe"),
        ({"gpu": "A100"}, "one of A100 SXM4 40GB"),
        ({"gpu": 0x2330}, "in quotes"),
        ({"gpu": "4090"}, "not the model's number"),
        ({"gpu": 3090}, "not the model's number"),
        ({"os": "ubuntu22.04.4"}, "such as ubuntu22.04,"),
        ({"os": "debian12.5"}, "such as debian12,"),
        ({"os": "alma9.4"}, "such as almalinux9.4,"),
        ({"os": "RedHat 9.4"}, "such as rhel9.4,"),
        ({"os": "Rocky Linux 9.5"}, "such as rocky9.5,"),
        ({"count": 0}, r"declared\.count is 0"),
        ({"os": "rocky9"}, "whole VERSION_ID"),
        ({"runtime": "docker"}, "containerd, rke2"),
        ({"runtime": None}, "lacks runtime"),
        ({"containerd": 1.7}, "in quotes"),
        ({"node": "a\nb"}, "Kubernetes name"),
        ({"gpus": 8}, "unknown key 'gpus'"),
    ],
)
def test_a_mistake_is_named_with_what_is_allowed(mistake, said):
    with pytest.raises(Refusal, match=said):
        read_declaration({**DECLARED, **mistake})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.dictionaries(
        st.sampled_from([*DECLARED, "node", "kernel", "containerd", "toolkit"]),
        st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=2),
        max_size=2,
    )
)
def test_any_declaration_is_read_or_refused_as_a_setting(changes):
    try:
        outcome = {type(read_declaration({**DECLARED, **changes})).__name__}
    except Refusal as refusal:
        outcome = {finding.code for finding in refusal.findings}
    assert outcome in ({"Declaration"}, {"setting_invalid"})


@pytest.mark.parametrize(
    ("facts", "declared"),
    [
        ({}, {}),
        (FROM_OPERATOR, {"containerd": "1.7", "kernel": "6.8.0-45-generic"}),
        ({"toolkit": "operator"}, {"toolkit": "operator"}),
        ({"runtime": replace(CONTAINERD, config_path="/opt/containerd.toml")}, {}),
        ({"device_ids": [], "workload": "vm-passthrough"}, {}),
        ({"device_ids": [], "has_cards": False}, {"gpu": "none"}),
    ],
)
def test_a_host_that_is_as_declared_has_no_finding(fleet, facts, declared):
    fleet.add("a", **facts)
    assert differences({**DECLARED, **declared}, fleet.members["a"]) == []


@pytest.mark.parametrize(
    ("facts", "declared", "said"),
    [
        ({}, {"count": 8}, "8 x 20f1, but the host has 1 x 20f1"),
        ({}, {"gpu": "L40S"}, "1 x 26b9, but"),
        ({}, {"gpu": "none"}, "no GPU, but"),
        ({"device_ids": [], "has_cards": False}, {}, "the host has none"),
        ({}, {"os": "ubuntu22.04", "runtime": "rke2"}, "has ubuntu 24.04; and rke2, but the host has containerd"),
        ({}, {"kernel": "6.9"}, "kernel 6.9"),
        ({}, {"containerd": "2.0"}, "the host has 1.7.24"),
        ({"toolkit": "operator"}, {}, "the host's toolkit, but"),
        ({"runtime": replace(CONTAINERD, supports_cdi=False)}, {}, "one without CDI"),
        ({**FROM_OPERATOR, "runtime": replace(CONTAINERD, config_path="/opt/c.toml")}, {}, "has /opt/c.toml"),
    ],
)
def test_a_host_that_differs_is_told_how(fleet, facts, declared, said):
    fleet.add("a", **facts)
    (finding,) = differences({**DECLARED, **declared}, fleet.members["a"])
    assert (finding.code, said in finding.message) == ("declaration_differs", True), finding


def test_a_mistake_is_a_finding_for_the_audit_and_no_declaration_is_none(fleet):
    fleet.add("a")
    assert [each.code for each in differences("H100", fleet.members["a"])] == ["setting_invalid"]
    assert differences(None, fleet.members["a"]) == []


def test_a_description_is_json(fleet):
    fleet.add("a", details=details(_1g_5gb=7))
    described = describe(fleet.members["a"])
    assert json.loads(json.dumps(described)) == described
    assert described["gpus"][0]["mig_instances"] == {"1g.5gb": 7}


@pytest.mark.skipif(not os.environ.get("GPUFLEET_UPSTREAM"), reason="GPUFLEET_UPSTREAM names no folder")
def test_every_model_has_the_id_that_nvidia_lists():
    lines = Path(os.environ["GPUFLEET_UPSTREAM"], "open-gpu-device-ids.tsv").read_text().splitlines()
    listed = dict(line.split("\t") for line in lines if not line.startswith("#"))
    assert [each for each in MODELS if each not in map(device_named, listed[each].split(" | "))] == []
