import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.shown_values import shown

from tests.support.api_objects import observe


@pytest.mark.parametrize(
    ("kind", "name", "image", "command", "roles"),
    [
        ("DaemonSet", "nvidia-device-plugin-ctr", "mirror.example/k8s-device-plugin:1", [], ["device_plugin"]),
        ("DaemonSet", "gfd", "nvcr.io/nvidia/k8s-device-plugin:1", ["gpu-feature-discovery"], ["gfd"]),
        ("DaemonSet", "gpus", "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu:1", [], ["dra"]),
        ("Deployment", "gpu-operator", "mirror.example/operator:1", [], ["operator"]),
        ("DaemonSet", "efa", "eks/aws-efa-k8s-device-plugin:1", [], []),
        ("DaemonSet", "amdgpu", "rocm/k8s-device-plugin:1", [], []),
        ("Deployment", "manager", "rocm/gpu-operator:1", [], []),
    ],
)
def test_only_nvidias_workloads_are_components(machine, kind, name, image, command, roles):
    template = {"spec": {"containers": [{"name": name, "image": image, "command": command}]}}
    workload = {"kind": kind, "metadata": {"name": "x", "namespace": "y"}, "spec": {"template": template}}
    assert [component.role for component in observe(machine, [workload]).components] == roles


def test_the_calls_do_not_grow_with_the_cluster(machine):
    def calls(size):
        machine.commands.clear()
        status = {"allocatable": {"nvidia.com/gpu": "1k"}}
        cluster = observe(machine, [], [{"metadata": {"name": str(n)}, "status": status} for n in range(size)])
        assert [node.allocatable for node in cluster.nodes] == [{"nvidia.com/gpu": 1000}] * size
        return len(machine.commands)

    assert calls(1) == calls(1000)


@pytest.mark.parametrize(
    "values",
    [
        {"env": [{"name": "PROXY_PASS", "value": "hunter2"}]},
        {"env": [{"name": "REGISTRY_AUTH", "value": "hunter2"}]},
        {"extraObjects": ["kind: Secret\ndata: {a: hunter2}"]},
        {"extraObjects": [{"kind": "Secret", "data": {"a": "hunter2"}}]},
    ],
)
def test_a_diff_shows_no_secret(values):
    text = json.dumps(shown({**values, "tolerations": [{"key": "dedicated"}]}))
    assert ("hunter2" in text, "dedicated" in text) == (False, True)
