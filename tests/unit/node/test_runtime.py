import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.toolkit import observe_toolkit
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.gpu_containers import find_gpu_containers
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.scalars import top_level_value

EMBEDDED = "/run/k3s/containerd/containerd.sock"
HOOK = {"prestart": [{"path": "/usr/bin/nvidia-container-runtime-hook"}]}
DEVICE = [{"path": "/dev/nvidia0", "major": 195, "minor": 0}]


def runtime_of(machine):
    return observe_node(machine, 30).runtime


@pytest.fixture
def beside_docker(machine):
    machine.add_unit("containerd", "/usr/bin/containerd")
    machine.answers["containerd"] = Completed(0)
    return machine


def test_k3s_wins_over_dockers_containerd(beside_docker):
    beside_docker.add_unit("k3s-agent", "/usr/local/bin/k3s agent --token hunter2 -d /srv/k3s")
    runtime = runtime_of(beside_docker)
    assert (runtime.kind, runtime.service, runtime.socket) == ("k3s", "k3s-agent", EMBEDDED)
    assert runtime.config_path == "/srv/k3s/agent/etc/containerd/config.toml"
    assert "hunter2" not in json.dumps(as_facts(observe_node(beside_docker, 30)))


def test_an_external_endpoint_leads_to_the_system_containerd(beside_docker):
    beside_docker.add_unit("rke2-agent", "/usr/local/bin/rke2 agent")
    beside_docker.write("/etc/rancher/rke2/config.yaml", "container-runtime-endpoint: /run/containerd/containerd.sock")
    assert (runtime_of(beside_docker).kind, runtime_of(beside_docker).service) == ("containerd", "containerd")


def test_a_containerd_that_is_not_on_path_is_found_by_its_unit(machine):
    machine.add_unit("containerd", "/opt/bin/containerd --config /opt/etc/c.toml")
    assert (runtime_of(machine).binary, runtime_of(machine).config_path) == ("/opt/bin/containerd", "/opt/etc/c.toml")


def test_the_kubelets_config_names_the_runtime(beside_docker):
    beside_docker.add_unit("k3s", "/usr/local/bin/k3s server", active="inactive", file_state="disabled")
    beside_docker.add_process(9, "/usr/bin/kubelet", "--config=/etc/kubelet.yaml")
    beside_docker.write("/etc/kubelet.yaml", "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock\n")
    assert runtime_of(beside_docker).kind == "cri-o"


def test_the_last_drop_in_sets_the_data_directory(machine):
    machine.add_unit("rke2-server", "/usr/local/bin/rke2 server")
    machine.add_unit("rke2-agent", active="inactive", file_state="disabled")
    machine.write("/etc/default/rke2-server", "RKE2_DATA_DIR=/from-env\n")
    assert runtime_of(machine).config_path.startswith("/from-env/agent")
    machine.write("/etc/rancher/rke2/config.yaml", "data-dir: /first\n")
    machine.write("/etc/rancher/rke2/config.yaml.d/50-rancher.yaml", '{"data-dir": "/last"}')
    assert (runtime_of(machine).service, runtime_of(machine).config_path[:11]) == ("rke2-server", "/last/agent")


@pytest.mark.parametrize(
    "text",
    [
        "data-dir: /srv/a b",
        "---\r\ndata-dir: '/srv/a b'\r\n",
        '# data-dir: /no\n"data-dir":   "/srv/a b"  # big disk\n',
        "  token: x\n  data-dir: /srv/a b # big disk\n",
        "data-dir: /srv/a b\netcd:\n  data-dir: /no\n",
    ],
)
def test_a_yaml_value_however_it_is_written(text):
    assert top_level_value(text, "data-dir") == "/srv/a b"


@pytest.mark.parametrize(
    ("linux", "hooks", "visible", "linked", "exposed"),
    [
        ({}, HOOK, "all", False, True),
        ({"cgroupsPath": "/kubepods/pod1/abc"}, HOOK, "all", False, False),
        ({}, HOOK, "void", False, False),
        ({"resources": {"devices": [{"allow": True, "access": "rwm"}]}}, HOOK, "all", False, False),
        ({"devices": DEVICE}, None, "all", False, True),
        ({"devices": DEVICE}, None, "all", True, False),
    ],
    ids=["legacy hook", "cgroupfs", "no GPU", "privileged", "CDI without links", "CDI with links"],
)
def test_which_containers_a_reload_cuts_off(machine, linux, hooks, visible, linked, exposed):
    spec = {
        "linux": {"cgroupsPath": "kubepods.slice:cri-containerd:abc", **linux},
        "hooks": hooks,
        "process": {"env": [f"NVIDIA_VISIBLE_DEVICES={visible}"]},
        "annotations": {"io.kubernetes.cri.sandbox-name": "train", "io.kubernetes.cri.sandbox-namespace": "ml"},
    }
    machine.write("/run/containerd/io.containerd.runtime.v2.task/k8s.io/abc/config.json", json.dumps(spec))
    if linked:
        machine.write("/dev/char/195:0")
    assert [container.pod for container in find_gpu_containers(machine) if container.cause] == (
        ["ml/train"] if exposed else []
    )


def test_each_gpu_spec_is_checked_for_missing_paths(machine):
    machine.write("/usr/lib/libcuda.so.580")
    mounts = [{"hostPath": "/usr/lib/libcuda.so.570"}, {"hostPath": "/usr/lib/libcuda.so.580"}]
    machine.write("/etc/cdi/nvidia.json", json.dumps({"kind": "nvidia.com/gpu", "mounts": mounts}))
    machine.write("/var/run/cdi/nvidia.yaml", "kind: nvidia.com/gpu\nmounts:\n  - hostPath: /usr/lib/libcuda.so.580\n")
    machine.write("/var/run/cdi/plugin.yaml", "kind: k8s.device-plugin.nvidia.com/gpu\nhostPath: /gone\n")
    assert [(spec.path, spec.missing_paths) for spec in observe_toolkit(machine).cdi_specs] == [
        ("/etc/cdi/nvidia.json", ["/usr/lib/libcuda.so.570"]),
        ("/var/run/cdi/nvidia.yaml", []),
    ]
