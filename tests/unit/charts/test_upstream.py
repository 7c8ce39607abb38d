"""Our tables and objects against the values files and CRDs in GPUFLEET_UPSTREAM."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.value_tree import get, walk
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts import copied_defaults, defaults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.catalogue import numbers
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.keys import check_keys

from tests.unit.charts.fleets import fleets, rendered
from tests.unit.charts.schemas import errors, load, spec_schema

OPERATORS = ["v25.3.4", "v25.10.1", "v26.3.3", "v26.7.0"]
FILES = {
    **{("operator", version): f"gpu-operator-{version}-values.yaml" for version in OPERATORS},
    ("device_plugin", "0.20.0"): "device-plugin-v0.20.0-values.yaml",
    ("dra", "0.4.1"): "dra-driver-v0.4.1-values.yaml",
}


def read(file):
    return load(file.read_text())[0]


@pytest.mark.parametrize(("stack", "version"), FILES)
def test_every_key_of_upstreams_values_is_known(upstream, stack, version):
    findings = check_keys(stack, version, read(upstream / FILES[stack, version]))
    assert [finding for finding in findings if finding.code != "values_key_ignored"] == []


@pytest.mark.parametrize(("stack", "version"), FILES)
def test_every_key_that_we_derive_is_known(stack, version):
    for fleet in fleets(stack, version).values():
        assert check_keys(stack, version, rendered(stack, version, **fleet).values) == []


@pytest.mark.parametrize(("stack", "version"), FILES)
def test_default_tolerations_are_upstreams(upstream, stack, version):
    values = read(upstream / FILES[stack, version])
    ours = defaults.gpu_node_tolerations(stack, numbers(version))
    assert ours == {path: get(values, path) for path in ours}


@pytest.mark.parametrize(("stack", "version"), [("operator", "v26.7.0"), ("device_plugin", "0.20.0"), ("dra", "0.4.1")])
def test_the_defaults_of_a_copied_values_file_are_upstreams(upstream, stack, version):
    values, ours = read(upstream / FILES[stack, version]), copied_defaults.DEFAULTS[stack]
    assert ours.items() <= dict(walk(values)).items()


@pytest.mark.parametrize("version", OPERATORS)
def test_operand_images_are_upstreams(upstream, version):
    assert defaults.operator_images(numbers(version)) == {
        path: f"{each['repository']}/{each['image']}:{each.get('version', version)}"
        for path, each in walk(read(upstream / FILES["operator", version]))
        if get(each, "repository")
    }


def test_our_nvidiadrivers_meet_the_crd(upstream):
    schema = spec_schema(read(upstream / "gpu-operator-v26.7.0-crd-nvidiadrivers.yaml"))
    specs = [each["spec"] for fleet in fleets("operator", "v26.7.0").values() for each in rendered(**fleet).objects]
    assert specs
    assert [error for spec in specs for error in errors(spec, schema)] == []
    assert errors({**specs[0], "misspelt": 1}, schema)


def test_values_that_pass_unchanged_into_the_cluster_policy_meet_its_crd(upstream):
    schema = spec_schema(read(upstream / "gpu-operator-v26.7.0-crd-clusterpolicies.yaml"))["properties"]
    for fleet in fleets("operator", "v26.7.0").values():
        values = rendered(**fleet).values
        for section in ("cdi", "daemonsets", "gfd", "mig", "sandboxWorkloads", "toolkit", "validator"):
            assert errors(values.get(section, {}), schema[section]) == []
