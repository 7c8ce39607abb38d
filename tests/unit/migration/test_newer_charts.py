"""GitOps may move the operator during a migration. The versions after 26.7.0 are invented."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.defaults import operator_images

from tests.support.transition import ModelNode


@pytest.mark.parametrize("asked", [None, "26.7"])
def test_a_migration_starts_under_the_next_patch(fleet, asked):
    fleet.operator(version="v26.7.3")
    fleet.join("a")
    plan = fleet.plan(chart_version=asked)
    assert (fleet.waves(), fleet.version) == ([["a"]], "v26.7.3")
    assert "chart_version_unlisted" in [each.code for each in plan.warnings]


@pytest.mark.parametrize("version", ["v26.7.1", "v26.10.0"])
def test_a_purged_node_resumes_under_any_newer_chart_if_no_values_change(fleet, version):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    ModelNode(fleet, "a").run("migrate", ("swap", True))
    for app in ("nvidia-driver-daemonset", "nvidia-container-toolkit-daemonset"):
        fleet.state.operands.append(Operand("node-migrated", f"gpu-operator/{app}-x", app, True, ""))
    fleet.release_found = replace(fleet.release_found, version=version)
    assert fleet.rollout(chart_version="26.7.0") == [["a"]]


@pytest.mark.parametrize(("version", "refused"), [("26.7.0", ["a"]), ("26.7.1", [])])
def test_a_mirror_need_not_have_an_older_charts_toolkit_for_an_operator_that_git_is_yet_to_bring(
    fleet, version, refused
):
    fleet.join("a")
    fleet.missing_images = {operator_images((26, 7, 0))["toolkit"]}
    plan = fleet.plan(chart_version=version, delivery="files", output_dir="/out", driver_version="595.91.07")
    assert (list(plan.refused), len(fleet.pulled)) == (refused, 1)
