"""Whose a cordon and the autoscalers' annotations are."""

import copy
import itertools

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.checkpoint import Checkpoint, pass_checkpoint
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.cordon import (
    ANNOTATION,
    AUTOSCALERS,
    CORDONED,
    IN,
    MAINTENANCE,
    MIGRATION,
    OUT,
    REQUESTED,
    cordon_change,
    our_purpose,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal

from tests.support.api_server import node
from tests.support.stateful_server import StatefulServer, cordoned_by

SCALE_DOWN, KARPENTER = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"
KEPT_OFF = {SCALE_DOWN: "true", KARPENTER: "true"}


class Marked:
    def __init__(self, monkeypatch) -> None:
        self.node = node("a")
        self.annotations = self.node["metadata"]["annotations"] = {}
        self._server = StatefulServer(monkeypatch, self.node)

    @property
    def is_cordoned(self) -> bool:
        return bool(self.node["spec"].get("unschedulable"))

    def take(self, service, purpose=MAINTENANCE) -> bool:
        return pass_checkpoint(self._server.kubectl, Checkpoint("a", service, purpose), None, None).changed

    def cordon_by_hand(self) -> None:
        self.node["spec"]["unschedulable"] = True
        self.node["metadata"]["managedFields"] = cordoned_by("kubectl")


@pytest.fixture
def marked(monkeypatch):
    return Marked(monkeypatch)


@pytest.mark.parametrize("earlier", list(itertools.product([None, "true", "false", ""], repeat=2)))
def test_autoscalers_are_kept_off_and_then_find_the_earlier_values_again(marked, earlier):
    before = {key: value for key, value in zip(KEPT_OFF, earlier, strict=True) if value is not None}
    marked.annotations.update(before)
    assert [marked.take(OUT), marked.take(OUT)] == [True, False]
    assert (marked.is_cordoned, marked.annotations.items() >= KEPT_OFF.items()) == (True, True)
    assert [marked.take(IN), marked.take(IN)] == [True, False]
    assert (marked.is_cordoned, marked.annotations) == (False, before)


def test_a_value_that_somebody_has_set_meanwhile_stays(marked):
    marked.take(OUT)
    marked.annotations[KARPENTER] = "30m"
    marked.take(IN)
    assert marked.annotations == {KARPENTER: "30m"}


def test_an_opt_out_that_goes_missing_is_set_again_without_forgetting_the_other(marked):
    marked.annotations[SCALE_DOWN] = "false"
    marked.take(OUT)
    del marked.annotations[KARPENTER]
    marked.take(OUT)
    assert marked.annotations[KARPENTER] == "true"
    marked.take(IN)
    assert marked.annotations == {SCALE_DOWN: "false"}


def test_an_administrators_cordon_stays_and_loses_only_our_opt_outs(marked):
    marked.cordon_by_hand()
    marked.take(OUT)
    assert (ANNOTATION in marked.annotations, marked.annotations[SCALE_DOWN]) == (False, "true")
    marked.take(IN)
    assert (marked.is_cordoned, marked.annotations) == (True, {})


def test_a_cordon_that_an_administrator_has_set_anew_is_no_longer_ours(marked):
    marked.take(OUT)
    marked.cordon_by_hand()
    marked.take(IN)
    assert (marked.is_cordoned, marked.annotations) == (True, {})


@pytest.mark.parametrize(
    ("ours", "other"), [(REQUESTED, MAINTENANCE), (MIGRATION, MAINTENANCE), (MAINTENANCE, MIGRATION)]
)
def test_a_cordon_for_another_purpose_outlasts_a_run_with_its_opt_outs(marked, ours, other):
    marked.take(OUT, ours)
    before = copy.deepcopy(marked.node)
    assert (marked.take(OUT, other), marked.take(IN, other), marked.node) == (False, False, before)


def test_the_user_can_take_over_any_cordon_of_ours_and_lift_it(marked):
    marked.take(OUT)
    marked.take(OUT, REQUESTED)
    assert our_purpose(marked.node) == REQUESTED
    marked.take(IN, REQUESTED)
    assert (marked.is_cordoned, marked.annotations) == (False, {})


def test_a_node_that_is_to_stay_cordoned_loses_all_our_marks(marked):
    marked.take(OUT)
    marked.take(CORDONED)
    assert (marked.is_cordoned, marked.annotations) == (True, {})


@pytest.mark.parametrize("cordoned", [False, True])
def test_a_step_without_a_wish_leaves_the_cordon_as_it_is(cordoned):
    assert cordon_change(node("a", cordoned=cordoned), None, MAINTENANCE) == (cordoned, {})


def test_a_damaged_record_of_the_earlier_values_is_refused_by_name(marked):
    marked.annotations[AUTOSCALERS] = "{"
    with pytest.raises(Refusal, match=f"{AUTOSCALERS} of Node a"):
        cordon_change(marked.node, IN, MAINTENANCE)
