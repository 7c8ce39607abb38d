"""The limit, the failure budget and the pods to wait for."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import unfinished
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.queue import limit_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.api_server import pod

KEYS, VALUES = ("work", "example.com/team", "in", "a_b-c.d"), ("training", "v1.2", "notin", "x_y-z")


def limit(value, nodes):
    return limit_of([read_settings({"gpufleet_max_unavailable": value}).gpufleet.max_unavailable], nodes)


def is_awaited(selector, labels):
    rules = read_settings({"node_maintenance_wait_for": selector}).node_maintenance.drain_rules
    return bool(unfinished([pod("web-0", "a", labels=labels)], rules))


@pytest.mark.parametrize(
    ("value", "nodes", "expected"),
    [(3, 100, 3), ("3", 2, 3), (3.0, 9, 3), ("", 9, 1), ("25%", 8, 2), (" 25 % ", 11, 2), ("1%", 3, 1), ("100%", 7, 7)],
)
def test_the_limit_is_a_count_or_a_percentage_that_is_rounded_down_to_one_at_least(value, nodes, expected):
    assert limit(value, nodes) == expected


def test_the_strictest_hosts_limit_holds():
    assert [limit_of(["5", "10%"], nodes) for nodes in (20, 200)] == [2, 5]


@pytest.mark.parametrize(
    "value",
    [0, -1, 1.5, True, "0%", "101%", "2.5%", "%", "10%%", "half", [2], "9" * 5000],
    ids=lambda each: str(each)[:9],
)
def test_a_limit_that_is_neither_is_refused(value):
    with pytest.raises(Refusal, match=r"setting_invalid.*gpufleet_max_unavailable"):
        limit(value, 10)


@pytest.mark.parametrize(
    ("variables", "budget"), [({}, 0), *(({"gpufleet_max_failures": n}, int(n)) for n in (0, 2, "3"))]
)
def test_no_failure_is_borne_unless_a_budget_is_given(variables, budget):
    assert read_settings(variables).gpufleet.max_failures == budget


@pytest.mark.parametrize("value", [-1, 1.5, "10%", "many"])
def test_a_budget_that_is_no_count_is_refused(value):
    with pytest.raises(Refusal, match=r"setting_invalid.*gpufleet_max_failures"):
        read_settings({"gpufleet_max_failures": value})


def test_an_empty_selector_names_no_pod():
    assert not is_awaited("", {"work": "training"})


@pytest.mark.parametrize(
    "selector",
    ["a=b,", ",", "=b", "a=b=c", "a b", "!a=b", "!a in (b)", "a in ()", "a in (b", "a in b", "a>1", {"a": "b"}, 1],
)
def test_what_is_no_label_selector_is_refused(selector):
    with pytest.raises(Refusal, match=r"setting_invalid.*node_maintenance_wait_for"):
        is_awaited(selector, {})


def random_term(rng, labels):
    """Its text, and whether the labels meet it by Kubernetes' rules."""
    key, values, gap = rng.choice(KEYS), rng.sample(VALUES, rng.randint(1, 3)), rng.choice(["", " "])
    listed, value = f",{gap}".join(values), rng.choice([values[0], ""])
    return rng.choice(
        [
            (key, key in labels),
            (f"!{gap}{key}", key not in labels),
            (f"{key}{gap}{rng.choice(['=', '=='])}{gap}{value}", labels.get(key) == value),
            (f"{key}{gap}!={gap}{value}", labels.get(key) != value),
            (f"{key} in{gap}({gap}{listed})", labels.get(key) in values),
            (f"{key} notin{gap}({listed}{gap})", labels.get(key) not in values),
        ]
    )


def test_a_selector_names_the_pods_that_meet_all_of_its_terms():
    rng = random.Random(13)
    for __ in range(1000):
        labels = {key: rng.choice([*VALUES, ""]) for key in rng.sample(KEYS, rng.randint(0, len(KEYS)))}
        terms, verdicts = zip(*(random_term(rng, labels) for __ in range(rng.randint(1, 3))), strict=True)
        selector = rng.choice([",", ", ", " , "]).join(terms)
        assert is_awaited(selector, labels) == all(verdicts), (selector, labels)
