"""The DaemonSets of the stand-in operator, and the guards of its programs. The ClusterPolicy is invented."""

import signal
import subprocess

import pytest
import yaml

from tests.lab.chart_repository import CHARTS
from tests.lab.seed import MARKER
from tests.lab.sim import signals
from tests.lab.stack import drivers, operands
from tests.lab.stack.containers import NodeFiles
from tests.lab.stack.features import NFD
from tests.lab.trees import write_tree

NODE = {f"{NFD}system-os_release.ID": "ubuntu", f"{NFD}system-os_release.VERSION_ID": "24.04"}
HOOK = "NVIDIA_CDI_HOOK_PATH"


def daemon_sets(**changed):
    spec = yaml.safe_load((CHARTS["operator"] / "values.yaml").read_text())
    spec["validator"]["version"] = "v26.7.0"
    spec |= {key: spec[key] | value for key, value in changed.items()}
    made = [*operands.of_cluster_policy(spec), *drivers.of_cluster_policy(spec, [NODE])]
    return {each["metadata"]["name"]: each["spec"] for each in made}


def variable(name, **changed):
    return {
        owner: each["value"]
        for owner, spec in daemon_sets(**changed).items()
        for each in spec["template"]["spec"]["containers"][0]["env"]
        if each["name"] == name
    }


def test_the_hook_path_comes_with_the_toolkit_and_cdi():
    both = dict.fromkeys(("nvidia-device-plugin-daemonset", "nvidia-mig-manager"), "/opt/nv/toolkit/nvidia-cdi-hook")
    assert variable(HOOK, toolkit={"installDir": "/opt/nv/"}) == both
    assert variable(HOOK, toolkit={"enabled": False}) == variable(HOOK, cdi={"enabled": False}) == {}


@pytest.mark.parametrize("shared", [{"labels": {"helm.sh/chart": "next"}}, {"tolerations": [{"operator": "Exists"}]}])
def test_a_shared_setting_rolls_every_operand_and_keeps_the_drivers_digest(shared):
    before, after = daemon_sets(), daemon_sets(daemonsets=shared)
    assert [name for name in before if before[name]["template"] == after[name]["template"]] == []
    assert variable("DRIVER_CONFIG_DIGEST", daemonsets=shared) == variable("DRIVER_CONFIG_DIGEST") != {}


@pytest.mark.parametrize("setting", [{"version": "580.126.20"}, {"repository": "mirror"}, {"kernelModuleType": "open"}])
def test_another_driver_has_another_digest(setting):
    assert variable("DRIVER_CONFIG_DIGEST", driver=setting) != variable("DRIVER_CONFIG_DIGEST")


def test_only_the_driver_waits_for_its_pods_to_be_deleted():
    waiting = [name for name, spec in daemon_sets().items() if spec["updateStrategy"]["type"] == "OnDelete"]
    assert waiting == ["nvidia-driver-daemonset"]


@pytest.mark.parametrize(("are_upstreams", "seconds"), [(False, 2), (True, 60)])
def test_the_drivers_probe_waits_as_long_as_upstreams_on_request(monkeypatch, are_upstreams, seconds):
    monkeypatch.setattr(drivers.waits, "are_upstreams", lambda: are_upstreams)
    (container,) = daemon_sets()["nvidia-driver-daemonset"]["template"]["spec"]["containers"]
    assert container["startupProbe"]["initialDelaySeconds"] == seconds


def test_only_a_nodes_own_files_are_taken_for_its_root(tmp_path):
    with pytest.raises(FileNotFoundError):
        NodeFiles(tmp_path, "lab/gpu1")
    write_tree({MARKER: "lab/gpu2"}, tmp_path)
    with pytest.raises(FileNotFoundError, match="not the root of lab/gpu1"):
        NodeFiles(tmp_path, "lab/gpu1")
    assert NodeFiles(tmp_path, "lab/gpu2").path.samefile(tmp_path)


def test_a_signal_needs_a_node_and_the_process_that_was_meant(monkeypatch, tmp_path):
    monkeypatch.setattr(signals.kernel, "MACHINE", tmp_path / "missing")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        with pytest.raises(SystemExit, match="only on a node"):
            signals.send(child.pid, signal.SIGKILL, lambda __: True)
        monkeypatch.setattr(signals, "require_node", lambda: None)
        signals.send(child.pid, signal.SIGKILL, lambda __: False)
        signals.send(child.pid, signal.SIGTERM, lambda process: process.name == str(child.pid), wait=5)
    assert child.returncode == -signal.SIGTERM
