import pytest

SAMPLE = "nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"


@pytest.mark.parametrize("delivery", ["helm", "files"])
def test_the_list_of_images_has_the_test_pods(fleet, delivery):
    fleet.add("a")
    plan = fleet.plan(delivery=delivery, output_dir="/out", registry="mirror.example")
    assert f"nvcr.io/{SAMPLE} mirror.example/{SAMPLE}" in plan.files["images.txt"].splitlines()
    assert f"mirror.example/{SAMPLE}" in plan.images


def test_the_list_of_images_has_those_of_every_level(fleet):
    fleet.add("a")
    lines = fleet.plan(delivery="files", output_dir="/out", registry="mirror.example").files["images.txt"].splitlines()
    for path in ("nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04", "nvidia/pytorch:26.01-py3"):
        assert f"nvcr.io/{path} mirror.example/{path}" in lines
