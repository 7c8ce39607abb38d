"""The real probe, under bash, against the same files that `Host` reads."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.probed_host import ProbedHost

from tests.support.machine import A100, V100
from tests.support.shell import Bash, ProbedMachine

ROOT = Path(__file__).parents[3]
ODD_NAMES = [
    *("two words", "new\nline", "tab\t", "-rf", "--", "*", "[a]", "back\\slash", "it's", '"', ".hidden", "3"),
    *("$(touch steered)", "`touch steered`", "; touch steered", "{{ 1 }}", ">gpufleet", "é", "\udcff"),
]


def test_the_scripts_pass_shellcheck():
    scripts = sorted((ROOT / "plugins").rglob("*.sh"))
    checked = subprocess.run(
        [Path(sys.executable).with_name("shellcheck"), *scripts], capture_output=True, text=True, check=False
    )
    assert scripts
    assert (checked.returncode, checked.stdout) == (0, "")


def test_every_way_to_read_a_host_has_its_probed_twin():
    methods = {name for name in vars(Host) if not name.startswith("_")}
    # Only kubectl writes into a file, and never on a probed node.
    assert methods - set(vars(ProbedHost)) == {"path", "value", "run_into"}


def test_code_that_opens_a_path_by_itself_does_not_reach_the_controller():
    assert not os.path.exists(ProbedHost(Bash()).path(__file__))


def test_odd_names_and_contents_read_as_they_do_in_python(machine, tmp_path):
    for name in ODD_NAMES:
        machine.write(f"/files/{name}", b"\xef\xbb\xbf1\x002\r\n\xff" + os.fsencode(name) + b"\n\n")
        machine.link(f"/links/{name}", f"../files/{name}")
    machine.write("/files/empty")
    machine.link("/links/dangling", "nowhere\n")

    def look(host):
        paths = [f"{top}/{name}" for top in ("/files", "/links", "/none") for name in ["gone", *host.listdir(top)]]
        facts = [(host.read(path), host.exists(path), host.readlink(path)) for path in paths]
        real = [(host.realpath(path), host.mode(path), host.head(path, 5)) for path in paths if host.exists(path)]
        return paths, facts, real, host.glob("/*/*"), host.glob("/files/back\\*"), host.read("/files")

    assert ProbedHost(Bash(tmp_path), str(tmp_path)).settle(look) == look(machine)
    assert not list(tmp_path.rglob("steered"))


def test_a_fifo_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert ProbedHost(Bash(), str(tmp_path)).settle(lambda host: host.read("/fifo")) is None


@pytest.mark.parametrize(
    "argv", [["sh", "-c", "echo $A; echo err >&2; exit 3"], ["printf", "%s|", *ODD_NAMES[:-1]], ["sleep", "60"]]
)
def test_commands_end_as_they_do_in_python(argv):
    def run(host):
        return host.run(argv, timeout=0.2 if argv[0] == "sleep" else 60, env={"A": "a b"})

    assert ProbedHost(Bash()).settle(run) == run(Host())


def test_a_whole_node_is_the_same_in_a_few_round_trips(machine):
    machine.add_device(A100, driver="nvidia", config="x")
    machine.add_device(V100, driver="vfio-pci")
    machine.add_device("1521", "0x020000", "0x8086")
    machine.working_driver()
    machine.add_process(9, "/usr/bin/kubelet", "--config=/var/lib/kubelet/config.yaml")
    machine.write("/var/lib/kubelet/config.yaml", "cgroupDriver: systemd\n")
    machine.add_unit("containerd", "/usr/bin/containerd")
    machine.write("/etc/containerd/config.toml", 'version = 3\nimports = ["conf.d/*.toml"]\n')
    machine.write("/etc/containerd/conf.d/off.toml", 'disabled_plugins = ["cri"]\n')
    machine.write("/var/run/cdi/nvidia.yaml", "kind: nvidia.com/gpu\nhostPath: /gone\n")
    probed = ProbedMachine(machine)
    node, expected = probed.settle(lambda host: observe_node(host, 30), ahead=True), observe_node(machine, 30)
    unnamed = [replace(gpu, name=None) for gpu in expected.pci.gpus]
    assert node == replace(expected, pci=replace(expected.pci, gpus=unnamed))
    assert node.runtime.config.cri_disabled
    assert probed.bash.calls <= 6


def test_nvidia_smi_is_not_run_on_a_guess(machine, tmp_path):
    """It would load the module."""
    machine.write("/bin/nvidia-smi", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    machine.write("/module-on-disk")
    (tmp_path / "bin/nvidia-smi").chmod(0o755)

    def look(host):
        return host.exists("/module-on-disk") or host.run(["nvidia-smi"]).rc

    bash = Bash(path=tmp_path / "bin")
    assert ProbedHost(bash, str(tmp_path)).settle(look) is True
    assert not machine.exists("/ran")
    machine.remove("/module-on-disk")
    assert ProbedHost(bash, str(tmp_path)).settle(look) == 0
    assert machine.exists("/ran")


def test_only_the_specs_of_gpu_containers_leave_the_node(machine, tmp_path):
    tasks = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
    machine.write(f"{tasks}/a/config.json", "PASSWORD=hunter2")
    machine.write(f"{tasks}/b/config.json", "/dev/nvidia0")
    probed = ProbedHost(Bash(), str(tmp_path))
    read = probed.settle(lambda host: [host.read(file) for file in host.glob(f"{tasks}/*/config.json")], ahead=True)
    assert read == ["", "/dev/nvidia0"]


def test_a_login_banner_does_no_harm():
    def noisy(script):
        done = Bash()(script)
        return replace(done, stdout=f"Welcome\r\n{done.stdout}Bye\r\n")

    assert ProbedHost(noisy).settle(lambda host: host.exists("/"))


def test_a_node_without_bash_says_so():
    with pytest.raises(Refusal, match=r"shell_failed.*status 127: sh: bash: not found"):
        ProbedHost(lambda __: Completed(127, stderr="sh: bash: not found\n")).settle(lambda host: host.exists("/"))
