"""Charts that are newer than the tables. Version 26.7.1 and its images are invented."""

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal

from tests.support.running_operator import OperatedFleet

TOOLKIT, DRIVER = "nvcr.io/nvidia/k8s/container-toolkit:v1.20.1", "nvcr.io/nvidia/driver:595.99.01"


@pytest.fixture
def fleet():
    fleet = OperatedFleet()
    fleet.chart_images = {"toolkit": TOOLKIT, "driver": DRIVER}
    fleet.operated("a")
    fleet.install(chart_version="26.7.1")
    return fleet


@pytest.mark.parametrize("asked", [None, "26.7", "v26.7.1"])
def test_the_next_patch_stays_installed_with_a_warning_and_its_own_images(fleet, asked):
    plan = fleet.plan(chart_version=asked)
    assert (fleet.version, plan.lines) == ("v26.7.1", [])
    assert [(each.code, each.severity) for each in plan.findings] == [("chart_version_unlisted", "warning")]
    assert {TOOLKIT, f"{DRIVER}-ubuntu24.04", "nvcr.io/nvidia/gpu-operator:v26.7.1"} <= set(plan.images)


def test_files_take_the_images_of_a_chart_that_does_not_run_yet_from_the_chart(fleet):
    fleet.chart_images = {"toolkit": f"{TOOLKIT}9"}
    plan = fleet.plan(delivery="files", output_dir="out", chart_version="26.7.2")
    assert f"{TOOLKIT}9\n" in plan.files["images.txt"]
    assert "images_left_out" not in [each.code for each in plan.findings]


def test_files_guess_no_tag_of_a_chart_that_neither_runs_nor_can_be_read(fleet):
    fleet.can_read_chart = False
    plan = fleet.plan(
        delivery="files", output_dir="out", chart_version="26.7.2", values={"migManager": {"version": "v9"}}
    )
    (warning,) = [each.message for each in plan.findings if each.code == "images_left_out"]
    assert ("toolkit" in warning, "migManager" in warning, "invented" in warning) == (True, False, True)
    names = {image.rpartition("/")[2] for image in plan.images}
    assert {"gpu-operator:v26.7.2", "k8s-mig-manager:v9", "driver:595.99.01-ubuntu24.04"} <= names
    assert not any(name.startswith(("container-toolkit", "k8s-device-plugin", "k8s-driver-manager")) for name in names)


def test_files_take_its_images_from_the_cluster_policy(fleet):
    fleet.can_read_chart = False
    plan = fleet.plan(delivery="files", output_dir="out")
    assert {TOOLKIT, f"{DRIVER}-ubuntu24.04"} <= set(plan.images)
    assert yaml.safe_load(plan.files["values.yaml"])["driver"]["version"] == "595.99.01"
    assert [each.code for each in plan.findings] == ["chart_version_unlisted"]


@pytest.mark.parametrize("version", ["26.7.1", "26.7.2"])
def test_what_is_deployed_does_not_depend_on_whether_the_chart_can_be_read(fleet, version):
    fleet.operated("b", os=("ubuntu", "22.04"))
    fleet.chart_images["driver.manager"] = "nvcr.io/nvidia/cloud-native/k8s-driver-manager:v0.99.0"
    read = fleet.plan(delivery="files", output_dir="out", chart_version=version)
    fleet.can_read_chart = False
    unread = fleet.plan(delivery="files", output_dir="out", chart_version=version)
    assert {**read.files, "images.txt": ""} == {**unread.files, "images.txt": ""}
    objects = [each for each in yaml.safe_load_all(read.files["objects.yaml"]) if each["kind"] == "NVIDIADriver"]
    (manager,) = {"{repository}/{image}:{version}".format(**each["spec"]["manager"]) for each in objects}
    assert [image for image in read.images if "driver-manager" in image] == [manager]


def test_a_key_that_may_be_new_is_only_a_warning(fleet):
    plan = fleet.plan(values={"dcgmExporter": {"invented": True}})
    assert ("values_key_unknown", "warning") in [(each.code, each.severity) for each in plan.findings]


def test_a_newer_line_waits_for_its_variable(fleet):
    with pytest.raises(Refusal, match="operator_handoff_allow_untested_chart"):
        fleet.plan(chart_version="26.10.0")
    assert fleet.plan(chart_version="26.10.0", allow_untested_chart=True).deliver
