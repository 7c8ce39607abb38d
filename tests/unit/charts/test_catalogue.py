import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.catalogue import (
    CHARTS,
    check_upgrade,
    normalise_version,
)


@pytest.mark.parametrize(
    ("stack", "typed", "version"),
    [
        ("operator", "26.7", "v26.7.0"),
        ("operator", " V26.7.0", "v26.7.0"),
        ("operator", "25.10.0", "v25.10.0"),
        ("operator", "v25.3", "v25.3.4"),
        ("operator", 25.10, "v25.10.1"),
        ("device_plugin", "v0.19", "0.19.3"),
        ("device_plugin", 0.20, "0.20.0"),
        ("dra", "0.4", "0.4.1"),
    ],
)
def test_versions_mean_what_users_type(stack, typed, version):
    assert normalise_version(stack, typed) == version


@pytest.mark.parametrize("typed", ["24.9.2", "26.10.0", "26.10", "26", "latest", "", "26.7.0-rc.1"])
def test_other_versions_are_refused_with_the_allowed_ones(typed):
    with pytest.raises(Refusal, match=r"chart_version_unsupported.*25\.3"):
        normalise_version("operator", typed)


@pytest.mark.parametrize(
    ("typed", "at_hand", "version"),
    [
        ("26.7.3", "", "v26.7.3"),
        ("26.7", "v26.7.3", "v26.7.3"),
        ("26.3", "v26.7.3", "v26.3.3"),
        ("26.3", "v26.3.1", "v26.3.3"),
    ],
)
def test_a_newer_patch_is_taken_and_its_line_does_not_mean_an_older_one(typed, at_hand, version):
    assert normalise_version("operator", typed, at_hand=at_hand) == version


@pytest.mark.parametrize(
    ("stack", "version"), [("operator", "v26.10.0"), ("dra", "0.5.0"), ("device_plugin", "0.21.1")]
)
def test_a_newer_line_needs_the_variable_that_its_refusal_names(stack, version):
    with pytest.raises(Refusal, match="operator_handoff_allow_untested_chart=true"):
        normalise_version(stack, version)
    assert normalise_version(stack, version, allow_unlisted_line=True) == version


@pytest.mark.parametrize(
    ("stack", "version", "step"),
    [
        ("operator", "v24.9.2", r'known\. Run gpufleet.nvidia.handoff with operator_handoff_chart_version="25\.3"'),
        ("operator", "v24.3.0", r"to 24\.6, then 24\.9 with helm\. Run"),
        ("dra", "25.12.0", r'chart_version="0\.4"'),
    ],
)
def test_a_line_that_is_too_old_names_the_next_step(stack, version, step):
    with pytest.raises(Refusal, match=step):
        normalise_version(stack, version, allow_unlisted_line=True)


def test_the_default_is_the_newest():
    assert [chart.default_version for chart in CHARTS.values()] == ["v26.7.0", "0.20.0", "0.4.1"]


@pytest.mark.parametrize(
    ("stack", "installed", "wanted", "severities"),
    [
        ("operator", "v26.7.0", "v26.7.0", []),
        ("operator", "v25.3.0", "v25.10.1", []),
        ("operator", "v24.9.2", "v25.3.4", []),
        ("operator", "v24.6.2", "v25.3.4", ["error"]),
        ("operator", "v26.7.0", "v26.3.3", ["warning"]),
        ("operator", "v26.7.0", "v25.10.1", ["error"]),
        ("operator", "main", "v26.7.0", ["warning"]),
        ("device_plugin", "0.14.5", "0.20.0", []),
        ("dra", "0.4.0", "0.4.1", []),
    ],
)
def test_upgrades(stack, installed, wanted, severities):
    assert [finding.severity for finding in check_upgrade(stack, installed, wanted)] == severities


def test_a_skipped_line_is_named():
    (finding,) = check_upgrade("operator", "v25.3.4", "v26.7.0")
    assert finding.remedy == "Go through 25.10, then 26.3 first."


def test_the_renamed_dra_chart_needs_its_former_name():
    (finding,) = check_upgrade("dra", "25.12.0", "0.4.1")
    assert "nameOverride: nvidia-dra-driver-gpu" in finding.remedy
    assert check_upgrade("dra", "25.12.0", "0.4.1", {"nameOverride": "nvidia-dra-driver-gpu"}) == []
