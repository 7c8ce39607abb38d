"""Our values and tables against upstream's real charts. Nothing here reaches a cluster."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.value_tree import get, merge, walk
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts import defaults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.catalogue import CHARTS, numbers
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.keys import known_keys

from tests.unit.charts.fleets import MIRROR, RESERVED, fleets, rendered
from tests.unit.charts.schemas import errors, load

VERSIONS = [(stack, version) for stack, chart in CHARTS.items() for version in chart.versions]
CASES = [(stack, version, name) for stack, version in VERSIONS for name in fleets(stack, version)]
# Operands that a ClusterPolicy switches on, but that run only with sandbox workloads.
SANDBOX = {"vfioManager", "vgpuDeviceManager", "sandboxDevicePlugin", "kataSandboxDevicePlugin", "ccManager"}


@pytest.mark.parametrize(("stack", "version", "name"), CASES)
def test_the_chart_makes_of_our_values_what_we_say(chart, stack, version, name):
    fleet = fleets(stack, version)[name]
    ours = rendered(stack, version, **fleet)
    objects = [*chart.render(ours.values), *ours.objects]
    custom = [each for each in objects if each["apiVersion"].startswith("nvidia.com/")]
    pods = [(each["kind"], pod) for each in objects if (pod := get(each, "spec.template.spec"))]

    for each in custom:
        assert errors(each["spec"], chart.schemas[each["kind"]]) == []
    if stack == "operator":
        allocator = "GPUCluster" if fleet.get("allocator") == "dra" else "ClusterPolicy"
        assert [each["kind"] for each in custom] == [allocator] + ["NVIDIADriver"] * len(ours.objects)
    has_nfd = any("nfd-worker" in str(pod) for __, pod in pods)
    assert has_nfd == (stack != "dra" and fleet.get("nfd", True))
    assert_same_images({pulled for __, pulled in ours.images}, pods, custom)
    assert_config_maps_exist(objects, custom)
    if name.startswith("private"):
        assert_private(ours, pods, custom)


@pytest.mark.parametrize(("stack", "version", "name"), [each for each in CASES if each[2] in ("metrics", "dra")])
def test_with_alerts_the_operator_is_told_to_have_its_exporter_scraped(chart, stack, version, name):
    objects = chart.render(rendered(stack, version, **fleets(stack, version)[name]).values)
    (spec,) = (each["spec"] for each in objects if each["kind"] in ("ClusterPolicy", "GPUCluster"))
    monitor = spec["dcgmExporter"]["serviceMonitor"]
    assert (monitor["enabled"], monitor["additionalLabels"]) == (True, {"release": "monitoring"})


def assert_same_images(listed, pods, custom):
    exact = {each["image"] for __, pod in pods for each in [*pod["containers"], *get(pod, "initContainers", ())]}
    operands = {reference(image) for each in custom for image in running_operands(each)}
    if any(each["kind"] == "GPUCluster" for each in custom):
        exact |= {
            each["value"] for __, each in walk([pod for __, pod in pods]) if get(each, "name") == "VALIDATOR_IMAGE"
        }

    def is_built_from(image, operand):
        # The operator appends the OS, and the kernel, to the tags of kernel modules.
        per_os = any(f"/{name}:" in operand for name in ("driver", "nvidia-fs", "gdrdrv"))
        return image.startswith(f"{operand}-") if per_os else image == operand

    assert exact <= listed
    assert [each for each in operands if not any(is_built_from(image, each) for image in listed)] == []
    assert [image for image in listed - exact if not any(is_built_from(image, each) for each in operands)] == []


def running_operands(resource):
    spec = resource["spec"]
    if resource["kind"] == "NVIDIADriver":
        sections = [spec]
    else:
        idle = {"operator"} | SANDBOX
        if get(spec, "sandboxWorkloads.enabled"):
            kata = get(spec, "sandboxWorkloads.mode") == "kata"
            idle = {"operator", "sandboxDevicePlugin"} if kata else {"operator", "kataSandboxDevicePlugin", "ccManager"}
        sections = [each for name, each in spec.items() if name not in idle and each.get("enabled", True)]
    return [each for __, each in walk(sections) if get(each, "repository")]


def reference(image):
    separator = "@" if image["version"].startswith("sha256:") else ":"
    return f"{image['repository']}/{image['image']}{separator}{image['version']}"


def assert_config_maps_exist(objects, custom):
    maps = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
    for spec in (each["spec"] for each in custom):
        if name := get(spec, "devicePlugin.config.name"):
            assert load(maps[name][spec["devicePlugin"]["config"]["default"]]) == [{"version": "v1"}]
        if name := get(spec, "migManager.config.name"):
            assert "all-disabled" in load(maps[name]["config.yaml"])[0]["mig-configs"]
        if name := get(spec, "dcgmExporter.config.name"):
            assert "DCGM_FI_DEV_SM_CLOCK" in maps[name]["dcgm-metrics.csv"]


def assert_private(ours, pods, custom):
    assert all(pulled.startswith(f"{MIRROR}/") for __, pulled in ours.images)
    for kind, pod in pods:
        # The job that NFD 0.17 runs on uninstall has no place for pull secrets.
        is_old_prune_job = kind == "Job" and "node-feature-discovery:v0.17." in pod["containers"][0]["image"]
        assert is_old_prune_job or pod["imagePullSecrets"] == [{"name": "mirror"}]
        assert kind != "DaemonSet" or RESERVED in pod["tolerations"]
    for each in custom:
        assert RESERVED in get(each["spec"], "daemonsets.tolerations", each["spec"].get("tolerations"))
        for operand in running_operands(each):
            assert operand["image"] == "k8s-driver-manager" or operand["imagePullSecrets"] == ["mirror"]


@pytest.mark.parametrize(("stack", "version"), VERSIONS)
def test_our_keys_are_those_that_the_templates_read(chart, stack, version):
    # Only GPUCluster and NVIDIADriver take these whole, and their CRDs drop what they do not know.
    theirs = chart.keys(closed=("daemonsets", "driver.manager"))
    if subchart := defaults.NFD_KEY.get(stack):
        theirs = {key for key in theirs if not key.startswith(f"{subchart}.")} | {"nfd.enabled"}
        theirs |= {".".join([subchart, *key.split(".")[:2]]) for key in chart.nfd.keys()}  # noqa: SIM118
    assert known_keys(stack, numbers(version)) == theirs


@pytest.mark.parametrize(("stack", "version"), VERSIONS)
def test_our_default_tolerations_are_the_charts(chart, stack, version):
    values = chart.values
    if subchart := defaults.NFD_KEY.get(stack):
        inherited = {name: part for name, part in chart.nfd.values.items() if name in ("master", "gc")}
        values = merge({subchart: inherited}, values)
    theirs = {path: value for path, value in walk(values) if path.endswith("tolerations") and value}
    release = (stack, numbers(version))
    assert {**defaults.gpu_node_tolerations(*release), **defaults.other_tolerations(*release)} == theirs


@pytest.mark.parametrize(("stack", "version"), [each for each in VERSIONS if each[0] == "operator"])
def test_our_operand_images_are_the_charts(chart, stack, version):
    sections = {path: each for path, each in walk(chart.values) if get(each, "repository")}
    theirs = {path: reference({"version": version, **each}) for path, each in sections.items()}
    assert defaults.operator_images(numbers(version)) == theirs
