"""Variables as users type them. All values are invented."""

import json
import shlex
from dataclasses import fields

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.text import to_yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings import limits
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_groups
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.text.test_refused_values import ALL_GROUPS

NAMES = [f"{prefix}_{each.name}" for prefix, group in ALL_GROUPS for each in fields(group)]


def read(name, value):
    groups = zip(ALL_GROUPS, read_groups({name: value}, ALL_GROUPS), strict=True)
    return {f"{prefix}_{key}": each for (prefix, __), group in groups for key, each in vars(group).items()}[name]


def taint(key, effect="NoSchedule", **value):
    return {"key": key, **value, "effect": effect}


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("taints", "[{key: a, value: , effect: NoSchedule}]", (taint("a"),)),
        ("taints", "[{key: a, value: true, effect: NoSchedule}]", (taint("a", value="true"),)),
        ("taints", "{key: a, value: 0, effect: noschedule}", (taint("a", value="0"),)),
        ("taints", "a.io/b=c:NoSchedule, d:NoSchedule", (taint("a.io/b", value="c"), taint("d"))),
        ("taints", "'[\"a:NoSchedule\"]'", (taint("a"),)),
        ("tolerated_taints", "[{key: a, operator: Exists, effect: NoExecute}]", (taint("a", "NoExecute"),)),
        (
            "tolerated_taints",
            "[{key: a, operator: Exists}]",
            (taint("a"), taint("a", "PreferNoSchedule"), taint("a", "NoExecute")),
        ),
        ("verify_command", 'sh -c "nvidia-smi -L | wc -l"', ("sh", "-c", "nvidia-smi -L | wc -l")),
        ("verify_command", '\'["nvidia-smi", "-L"]\'', ("nvidia-smi", "-L")),
        ("verify_command", "'[ -e /dev/nvidia0 ]'", ("[", "-e", "/dev/nvidia0", "]")),
        ("verify_command", "[sleep, 0.5]", ("sleep", "0.5")),
        ("verify_command", "true", ("true",)),
        ("alert_labels", "{a: true, b: 1, c: , 2: d}", {"a": "true", "b": "1", "c": "", "2": "d"}),
        ("sharing", "time-slicing", "time_slicing"),
        ("stack", "Device-Plugin", "device_plugin"),
        ("workload", "vm_passthrough", "vm-passthrough"),
        ("pull_secrets", "[{name: regcred}, other]", ("regcred", "other")),
        ("registry", "harbor.example/nvidia/", "harbor.example/nvidia"),
        ("registry", "harbor.example:5000/", "harbor.example:5000"),
        ("timeout", "600.0", 600),
    ],
)
def test_an_ordinary_spelling_is_read_as_it_is_meant(name, typed, meant):
    assert read(f"operator_handoff_{name}", yaml.safe_load(typed)) == meant


def test_a_toolkit_version_may_be_written_as_its_tag():
    assert read("container_toolkit_version", "v1.17.8") == "1.17.8"


@pytest.mark.parametrize(
    ("name", "typed", "advice"),
    [
        ("taints", "['-a=b:NoSchedule']", "taints"),
        ("taints", "[a=-b:NoSchedule]", "taints"),
        ("taints", "[a/b/c:NoSchedule]", "taints"),
        ("taints", "[a=b]", "NoSchedule"),
        ("taints", "[{key: a, value: 1.10, effect: NoSchedule}]", "in quotes"),
        ("taints", "[{key: a, vaule: b, effect: NoSchedule}]", "taints"),
        ("taints", "[a=b:NoSchedule, a=c:NoSchedule]", "one value"),
        ("tolerated_taints", "[{operator: Exists, effect: NoSchedule}]", "a key"),
        ("tolerated_taints", "[{key: a, effect: NoExecute, tolerationSeconds: 60}]", "taints"),
        ("verify_command", 'sh -c "nvidia-smi', "closed"),
        ("verify_command", "nvidia-smi && true", "sh -c"),
        ("verify_command", "[echo, {a: b}]", "command"),
        ("alert_labels", "{team: gpu ops}", "labels"),
        ("alert_labels", "{a: [b]}", "labels"),
        ("pull_secrets", "[{secret: regcred}]", "name"),
        ("pull_secrets", "'[a, b'", "list"),
        ("output_dir", "false", "text"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(name, typed, advice):
    with pytest.raises(Refusal, match=f"setting_invalid. operator_handoff_{name} is .*Give .*{advice}"):
        read(f"operator_handoff_{name}", yaml.safe_load(typed))


def nested(depth):
    value = "leaf"
    for __ in range(depth):
        value = {"a": value}
    return value


def doubled(times):
    """What YAML's aliases can make of a few lines."""
    value = []
    for __ in range(times):
        value = [value, value]
    return {"a": value}


@pytest.mark.parametrize(
    ("value", "limit"),
    [
        (nested(limits.DEPTH + 1), "levels"),
        (nested(5000), "levels"),
        (yaml.safe_load("&loop {a: *loop}"), "levels"),
        (doubled(40), "entries"),
        ({"a": "x" * (limits.VARIABLE_MIB << 20), "b": "x"}, "MiB"),
    ],
    ids=["deep", "very deep", "circular", "aliases", "long"],
)
def test_values_past_a_limit_are_refused(value, limit):
    with pytest.raises(Refusal, match=f"input_too_large. operator_handoff_values .* {limit}"):
        read("operator_handoff_values", value)


def test_values_at_the_limit_of_depth_are_written():
    value = nested(limits.DEPTH)
    assert yaml.safe_load(to_yaml(read("operator_handoff_values", value))) == value


def test_letters_outside_ascii_are_written_as_they_are():
    assert to_yaml({"team": "café 東京"}) == "team: café 東京\n"


KEYS = st.sampled_from(["key", "value", "effect", "operator", "name", "1g.10gb"]) | st.text(max_size=3) | st.integers()
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.binary(max_size=3)
TEXTS = st.text("[]{}\"'\\:=,*&!-/. \nab1é\0", max_size=12) | st.sampled_from(["NoSchedule", "0001-01-01T00:00+09:00"])
ANYTHING = st.recursive(SCALARS | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(ANYTHING)
def test_any_value_of_any_variable_is_read_or_refused_by_name(value):
    try:
        read_groups(dict.fromkeys(NAMES, value), ALL_GROUPS)
    except Refusal as refusal:
        findings = refusal.findings
    else:
        findings = ()
    assert all(finding.message.split()[0] in NAMES for finding in findings)
    assert findings or value in (None, "")


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab \"'\\|&;$[é", max_size=6), min_size=1, max_size=4))
def test_a_command_is_the_same_as_a_list_as_json_and_quoted_for_a_shell(words):
    forms = (words, json.dumps(words), shlex.join(words))
    assert {read("operator_handoff_verify_command", form) for form in forms} == {tuple(words)}
