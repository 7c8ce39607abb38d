"""The admission policy and the example workloads, on the real API server."""

import json
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_access import offence_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._extras.admission import admission_policy

from tests.lab.commands import wait_for

EXAMPLES = sorted((Path(__file__).parents[2] / "docs/examples").glob("*.yaml"))
VARIABLE = "NVIDIA_VISIBLE_DEVICES"
ALL_GPUS = {"env": [{"name": VARIABLE, "value": "all"}]}
CDI = {"cdi.k8s.io/gpu": "nvidia.com/gpu=all"}


def container(name="main", **fields):
    return {"name": name, "image": "busybox:lab", **fields}


def pod(name="new", *, annotations=None, spec=None, **fields):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"containers": [container(**fields)], **(spec or {})},
    }


def mounting(path, at="/mnt", **fields):
    volumes = [{"name": "host", "hostPath": {"path": path}}]
    return pod(spec={"volumes": volumes}, volumeMounts=[{"name": "host", "mountPath": at}], **fields)


def create(lab, manifest, namespace="default"):
    arguments = ("create", "--dry-run=server", f"--namespace={namespace}", "--filename=-")
    return lab.kubectl(*arguments, stdin=json.dumps(manifest), check=False)


def judged(lab, manifest):
    """As `create`, having checked that the plan's list of pods agrees with the API server."""
    result = create(lab, manifest)
    assert bool(offence_of(manifest)) == bool(result.returncode), result.stderr
    return result


def patch(lab, name, change, *options):
    return lab.kubectl("patch", "pod", name, "--dry-run=server", f"--patch={json.dumps(change)}", *options, check=False)


def debug(lab, name, **fields):
    change = {"spec": {"ephemeralContainers": [container("debugger", **fields)]}}
    return patch(lab, name, change, "--subresource=ephemeralcontainers")


def assert_allowed(result):
    assert result.returncode == 0, result.stderr


def assert_denied(result, offence):
    assert result.returncode
    assert "operator_handoff_gpu_namespaces" in result.stderr
    assert offence in result.stderr


@pytest.fixture(scope="module")
def guarded(lab):
    """The lab under the policy, with a harmless pod `plain` and a pod `older` that breaks every rule."""
    older = mounting("/dev", at="/var/run/nvidia-container-devices", name="older", annotations=CDI, **ALL_GPUS)
    older["metadata"]["finalizers"] = ["example.com/hold"]
    for manifest in (older, pod("plain")):
        # No kubelet is to act on these.
        manifest["spec"]["schedulerName"] = "none"
        lab.kubectl("create", "--filename=-", stdin=json.dumps(manifest))
    earlier = {"spec": {"ephemeralContainers": [container("earlier", **ALL_GPUS)]}}
    lab.kubectl("patch", "pod", "older", "--subresource=ephemeralcontainers", f"--patch={json.dumps(earlier)}")
    lab.kubectl("create", "namespace", "trusted")
    for manifest in admission_policy(["trusted", "kube-system"]):
        lab.kubectl("apply", "--filename=-", stdin=json.dumps(manifest))
    wait_for("the policy to take effect", lambda: create(lab, pod(**ALL_GPUS)).returncode, timeout=20)
    wait_for(
        "the namespace's service account",
        lambda: lab.kubectl("get", "serviceaccounts", "--namespace=trusted", "--output=name").stdout,
        timeout=20,
    )
    return lab


@pytest.mark.parametrize(
    "entries",
    [
        [{"value": "all"}],
        [{"value": "0"}],
        [{"value": "none,0"}],
        [{"value": "$(OTHER)"}],
        [{"value": "void"}, {"value": "all"}],
        [{"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    ],
    ids=str,
)
def test_the_variable_is_denied(guarded, entries):
    assert_denied(judged(guarded, pod(env=[{"name": VARIABLE, **entry} for entry in entries])), VARIABLE)


@pytest.mark.parametrize(
    "path",
    [
        "/dev/nvidia0",
        "/dev/nvidia-caps/nvidia-cap1",
        "//dev/.//nvidiactl",
        "dev/nvidia0",
        "/dev/",
        "/",
        "/.",
        "/dev/char/195:0",
        "/run/nvidia/driver/dev/nvidia0",
        "/var/run/nvidia",
        "/proc/1/root/dev",
    ],
)
def test_a_host_path_to_the_devices_is_denied(guarded, path):
    assert_denied(judged(guarded, mounting(path)), "hostPath")


def test_the_api_server_itself_rejects_a_host_path_that_steps_back(guarded):
    assert "must not contain '..'" in create(guarded, mounting("/tmp/../dev/nvidia0")).stderr


@pytest.mark.parametrize("at", ["/var/run/nvidia-container-devices/all", "/tmp/../var//run/nvidia-container-devices/0"])
def test_a_request_by_mount_point_is_denied(guarded, at):
    assert_denied(judged(guarded, mounting("/dev/null", at)), "nvidia-container-devices")


@pytest.mark.parametrize("key", ["cdi.k8s.io/gpu", "nvidia.cdi.k8s.io/container.main"])
def test_a_cdi_annotation_is_denied_also_when_added_later(guarded, key):
    annotations = {key: "nvidia.com/gpu=0"}
    assert_denied(judged(guarded, pod(annotations=annotations)), "annotation")
    for name in ("plain", "older"):
        assert_denied(patch(guarded, name, {"metadata": {"annotations": annotations}}), "annotation")


def test_init_containers_are_judged(guarded):
    assert_denied(judged(guarded, pod(spec={"initContainers": [container("init", **ALL_GPUS)]})), VARIABLE)
    manifest = mounting("/dev/nvidia0")
    manifest["spec"].update(initContainers=manifest["spec"]["containers"], containers=[container("other")])
    assert_denied(judged(guarded, manifest), "hostPath")


def test_ephemeral_containers_are_judged(guarded):
    assert_allowed(debug(guarded, "plain"))
    assert_denied(debug(guarded, "plain", **ALL_GPUS), VARIABLE)
    assert_denied(debug(guarded, "older", volumeMounts=[{"name": "host", "mountPath": "/mnt"}]), "hostPath")


@pytest.mark.parametrize(
    "manifest",
    [
        pytest.param(pod(annotations={"example.com/note": "text"}), id="annotation"),
        pytest.param(pod(env=[{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "all"}]), id="other variable"),
        *(pytest.param(pod(env=[{"name": VARIABLE, "value": value}]), id=value) for value in ("void", "none")),
        *(pytest.param(mounting(path), id=path) for path in ("/dev/fuse", "/devel", "/run/udev", "/srv/dev", "/proc")),
    ],
)
def test_other_pods_are_allowed(guarded, manifest):
    assert_allowed(judged(guarded, manifest))


def test_a_chosen_namespace_is_exempt(guarded):
    assert_allowed(create(guarded, mounting("/dev", annotations=CDI, **ALL_GPUS), "trusted"))


def test_an_older_pod_can_be_updated_debugged_and_deleted(guarded):
    assert_allowed(patch(guarded, "older", {"metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}}}))
    assert_allowed(patch(guarded, "older", {"spec": {"containers": [container(image="busybox:newer")]}}))
    assert_allowed(patch(guarded, "older", {"metadata": {"finalizers": None, "annotations": None}}))
    assert_allowed(debug(guarded, "older"))
    guarded.kubectl("delete", "pod", "older", "--dry-run=server")


def test_the_policy_passes_the_type_check(guarded):
    def status():
        policy = guarded.kubectl("get", "validatingadmissionpolicy", "gpufleet-nvidia-gpu-access", "--output=json")
        return json.loads(policy.stdout).get("status")

    assert wait_for("the type check", status, timeout=20)["typeChecking"] == {}


def test_a_binding_without_exemptions_is_valid(guarded):
    guarded.kubectl("apply", "--dry-run=server", "--filename=-", stdin=json.dumps(admission_policy([])[1]))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_accepted(guarded, example):
    guarded.kubectl("create", "--dry-run=server", "--validate=strict", f"--filename={example}")


@pytest.mark.slow
def test_under_warn_a_pod_is_admitted_with_a_warning(guarded):
    guarded.kubectl("apply", "--filename=-", stdin=json.dumps(admission_policy(["kube-system"], "warn")[1]))
    wait_for("the binding to take effect", lambda: create(guarded, pod(**ALL_GPUS)).returncode == 0, timeout=20)
    assert f"may not set {VARIABLE}" in create(guarded, pod(**ALL_GPUS)).stderr
