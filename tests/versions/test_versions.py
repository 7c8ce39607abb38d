"""The ends of what the collection claims to support."""

import json
import os
import shutil

import pytest
from ansible import module_utils

from tests.lab import Lab
from tests.lab.commands import run as run_command
from tests.support.fleet import REBOOT, RESTART, run
from tests.support.migration import NEW_BRANCH
from tools import conda

HANDOFF = ("-eoperator_handoff_taints=gpu:NoSchedule", "-eoperator_handoff_sharing=time_slicing")


@pytest.fixture
def start_lab():
    yield Lab.up
    Lab.down()


@pytest.mark.parametrize(
    ("python", "core"), [("3.10", "ansible-core==2.16.*"), ("3.13", "ansible-core")], ids=["oldest", "newest"]
)
def test_the_playbooks_under_another_ansible_core(start_lab, tmp_path, python, core):
    interpreter = conda.install(f"python-{python}", [f"python={python}"]) / "bin/python"
    run_command(interpreter, "-m", "venv", tmp_path)
    run_command(tmp_path / "bin/pip", "install", core, "--requirement", "meta/ee-requirements.txt")
    lab = start_lab("ubuntu")
    # The lab's own is Helm 4.
    helm = conda.install("helm-3", ["kubernetes-helm=3"]) / "bin"
    env = {**lab.env, "PATH": os.pathsep.join((str(tmp_path / "bin"), str(helm), lab.env["PATH"]))}
    results = []
    for playbook in ("site", "handoff"):
        command = (tmp_path / "bin/ansible-playbook", f"gpufleet.nvidia.{playbook}", REBOOT, RESTART, *HANDOFF)
        results += [run_command(*command, *mode, env=env) for mode in (["--check", "--diff"], [], [])]
        assert results[-1].stdout.count("changed=0") == len(lab.nodes)
    results.append(run_command(tmp_path / "bin/ansible-playbook", "gpufleet.nvidia.verify", env=env))
    assert [result.stderr for result in results if "WARNING" in result.stderr] == []
    assert results[-1].stdout.count("a pod used a GPU") == 2
    migrate = (
        tmp_path / "bin/ansible-playbook",
        "gpufleet.nvidia.migrate",
        REBOOT,
        RESTART,
        NEW_BRANCH,
        "--limit=gpu1",
    )
    assert "gpu1  migrated" in run_command(*migrate, *HANDOFF, env=env).stdout
    audit = (tmp_path / "bin/ansible-playbook", "gpufleet.nvidia.audit")
    assert "0 broken" in run_command(*audit, env=env).stdout
    lab.node("gpu2").run("/usr/lib/lab/boot drop-gpu 0")
    broken = run_command(*audit, env=env, check=False)
    assert (broken.returncode, broken.stdout.count("failed=1")) == (2, 1)
    assert "gpu2: [gpu_lost]" in broken.stdout


def test_node_and_cluster_code_under_python_3_9(start_lab, tmp_path):
    prefix = conda.install("python-3.9", ["python=3.9"])
    archive = shutil.make_archive(str(tmp_path / "python"), "tar", prefix)
    lab = start_lab("rke2")
    run_command("ansible", "all", "-b", "-m", "unarchive", "-a", f"src={archive} dest=/opt", env=lab.env)
    hosts = {node: {"ansible_python_interpreter": "/opt/bin/python3.9"} for node in lab.nodes}
    hosts["localhost"] = {"ansible_connection": "local", "ansible_python_interpreter": str(prefix / "bin/python")}
    # With become, kubectl runs through its module instead of in the controller's own process.
    hosts["localhost"] |= {"ansible_become": True, "ansible_become_flags": "-HSnE"}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    inventories = ("-i", lab.env["ANSIBLE_INVENTORY"], "-i", str(tmp_path / "hosts.json"), "-egpufleet_hosts=gpu_nodes")
    outcome = run(lab, "site", *inventories, RESTART, "-econtainer_toolkit_drain_before_restart=true", "-vvv")
    assert "/opt/bin/python3.9" in outcome.text
    run(lab, "handoff", *inventories, *HANDOFF)
    assert run(lab, "verify", *inventories).text.count("a pod used a GPU") == 2


def test_every_node_file_imports_under_python_3_9(tmp_path):
    # Ansible brings its own module_utils to a node, and no other package.
    (tmp_path / "ansible").mkdir()
    (tmp_path / "ansible/module_utils").symlink_to(module_utils.__path__[0])
    script = (
        f"import importlib, pathlib, sys; sys.path.append({str(tmp_path)!r})\n"
        "for file in pathlib.Path('plugins/module_utils').rglob('*.py'):\n"
        "    print(importlib.import_module('.'.join(file.with_suffix('').parts)).__name__)"
    )
    imported = run_command(conda.install("python-3.9", ["python=3.9"]) / "bin/python", "-B", "-c", script).stdout
    assert "plugins.module_utils._node.facts" in imported.split()


def test_debians_real_driver_packages_install_and_purge(start_lab):
    lab = start_lab("debian-real")
    node = lab.node("gpu1")
    run(lab, "site", RESTART)
    assert "A100" in lab.run_gpu_pod(node)
    assert run(lab, "site", RESTART).changed == 0
    assert not node.run("dpkg-query -W 'xserver-*' 'libgl1*' | awk '$2'", check=False).stdout

    run(lab, "site", "-ehost_driver_state=absent")
    assert run(lab, "site", "-ehost_driver_state=absent").changed == 0
    assert "libcuda" not in node.run("ldconfig -p; which nvidia-ctk").stdout
    assert node.run("dpkg --audit").stdout == ""
