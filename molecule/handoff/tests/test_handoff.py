import json


def get(lab, *arguments):
    return json.loads(lab.kubectl("get", *arguments, "-o", "json").stdout)


def test_each_node_offers_what_was_asked_and_is_reserved_and_in_service(lab, node):
    found = get(lab, "node", node.kubernetes_name)
    offered = {
        name: count for name, count in found["status"]["allocatable"].items() if "nvidia" in name and count != "0"
    }
    mig = {"nvidia.com/mig-1g.5gb": "2", "nvidia.com/mig-2g.10gb": "1", "nvidia.com/mig-3g.20gb": "1"}
    assert offered == {"gpu1": mig, "gpu2": {"nvidia.com/gpu": "8"}}[node.name]
    assert found["spec"]["taints"] == [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]


def test_each_node_has_one_driver_and_one_toolkit(host, node):
    # A node with its own toolkit has that folder too, for the CDI hook.
    paths = ("/run/nvidia/driver/usr", "/usr/local/nvidia/toolkit/nvidia-container-runtime")
    theirs = [host.file(path).exists for path in paths]
    own = [host.exists(program) for program in ("nvidia-smi", "nvidia-ctk")]
    assert (theirs, own) == ([node.name == "gpu2"] * 2, [node.name == "gpu1"] * 2)


def test_the_operators_driver_and_toolkit_never_landed_on_the_host_driver_node(lab):
    name = lab.node("gpu1").kubernetes_name
    events = get(lab, "events", "-n", "gpu-operator", "--field-selector=reason=Scheduled")["items"]
    landed = [event["involvedObject"]["name"] for event in events if event["message"].endswith(name)]
    assert any("device-plugin" in pod for pod in landed)
    assert [pod for pod in landed if "driver" in pod or "toolkit" in pod] == []


def test_one_revision_and_every_image_from_the_private_registry(lab):
    assert len(get(lab, "secrets", "-n", "gpu-operator", "-l", "owner=helm")["items"]) == 1
    pods = get(lab, "pods", "--all-namespaces")["items"]
    assert {each["image"].partition("/")[0] for pod in pods for each in pod["spec"]["containers"]} == {"registry.lab"}
    assert {pod["metadata"]["namespace"] for pod in pods} == {"gpu-operator"}
