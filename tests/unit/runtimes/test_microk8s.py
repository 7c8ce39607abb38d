from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node

from tests.support.planning import TOOLKIT, plan, refusal, steps
from tests.support.runtimes import MICROK8S_TEMPLATE, run_microk8s, runtime_of

SOCKET = "/var/snap/microk8s/common/run/containerd.sock"


def test_the_template_is_kept_edited_and_then_loaded(converged):
    run_microk8s(converged.machine)
    planned = plan(converged, TOOLKIT, gpufleet_allow_restart=True)
    assert steps(planned)["snapshot"]["paths"] == [MICROK8S_TEMPLATE]
    assert steps(planned)["handler"] == {
        "path": MICROK8S_TEMPLATE,
        "containerd": "/snap/microk8s/current/bin/containerd",
        "template_of": "microk8s",
        "enable_cri": False,
    }
    restart = planned.later[0].details
    assert (restart["service"], restart["socket"]) == ("snap.microk8s.daemon-containerd", SOCKET)


def test_it_is_recognised_while_stopped(machine):
    run_microk8s(machine)
    machine.remove("/proc/9/comm")
    assert (runtime_of(machine).kind, runtime_of(machine).socket) == ("microk8s", SOCKET)


def test_the_kubelets_directory_counts_as_the_usual_one_only_while_that_links_to_it(machine):
    run_microk8s(machine)
    assert observe_node(machine, 30).kubelet.root_dir == "/var/lib/kubelet"
    machine.remove("/var/lib/kubelet")
    assert observe_node(machine, 30).kubelet.root_dir == "/var/snap/microk8s/common/var/lib/kubelet"


def test_a_strict_snap_is_refused(converged):
    run_microk8s(converged.machine)
    converged.machine.write("/snap/microk8s/current/meta/snap.yaml", "name: microk8s\nconfinement: strict\n")
    assert "strictly confined" in refusal(plan(converged, TOOLKIT), "runtime_unsupported")
