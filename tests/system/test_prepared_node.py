"""What later runs do to nodes that work."""

import json
import re
import tarfile

import pytest

from tests.lab import gpu_faults
from tests.lab.commands import run as run_command
from tests.lab.layout import CHECKOUT
from tests.support.fleet import REBOOT, RESTART, fingerprint, refused, run

SHARES_LAB = True
ONE = "--limit=gpu1"


def test_a_converged_node_runs_at_most_three_modules_and_no_reload(fleet):
    fleet.archive.publish_newer_driver()
    fleet.node("gpu1").run("apt-get update -qq; systemctl daemon-reload")
    reloads = "journalctl -b _PID=1 | grep -c Reloading"
    before = fleet.node("gpu1").run(reloads).stdout
    outcome = run(fleet, "site", ONE, REBOOT, RESTART, "-vvv")
    assert 1 <= outcome.text.count("Using module file") <= 3
    assert (outcome.changed, fleet.node("gpu1").run(reloads).stdout) == (0, before)
    assert "WARNING" not in outcome.text
    assert re.search(r"gpu1 +1 x A100-PCIE-40GB +550\.163\.01 open +packages +-", outcome.text)


@pytest.mark.slow
@pytest.mark.parametrize("pipelining", [True, False])
def test_a_node_whose_sudo_asks_for_a_password_is_read(fleet, pipelining):
    node, password = fleet.node("gpu1"), "invented-4711"
    arguments = (ONE, f"-eansible_pipelining={pipelining}")
    node.run(f"echo lab:{password} | chpasswd; sed -i 's/NOPASSWD/PASSWD/' /etc/sudoers.d/lab")
    try:
        assert "Missing sudo password" in run(fleet, "site", *arguments, rc=2).text
        outcome = run(fleet, "site", *arguments, f"-eansible_become_password={password}")
    finally:
        node.run("usermod --password '*' lab; sed -i 's/ PASSWD/ NOPASSWD/' /etc/sudoers.d/lab")
    assert (outcome.changed, "550.163.01" in outcome.text, password in outcome.text) == (0, True, False)


@pytest.mark.slow
def test_an_update_under_the_loaded_module_is_held_back_or_mended_by_a_reboot(fleet):
    node = fleet.node("gpu1")
    fleet.archive.publish_newer_driver()
    node.run("apt-get update -qq; apt-get upgrade -y; nvidia-smi -L")
    node.run("apt-mark unhold $(apt-mark showhold); apt-get upgrade -y")
    boot_id, versions = node.boot_id(), node.run("dpkg-query -W").stdout
    assert "[reboot_pending]" in run(fleet, "site", ONE, RESTART).text
    assert node.boot_id() == boot_id

    assert "pending]" not in run(fleet, "site", ONE, REBOOT).text
    assert (node.boot_id() != boot_id, node.run("dpkg-query -W").stdout) == (True, versions)
    assert "libcuda.so.550.164.01" in node.run("cat /var/run/cdi/nvidia.yaml").stdout
    assert "A100" in fleet.run_gpu_pod(node)


def test_a_stale_cdi_spec_is_regenerated(fleet):
    node = fleet.node("gpu1")
    node.run("mkdir -p /etc/cdi; sed 's/so\\.550/so.535/' /var/run/cdi/nvidia.yaml > /etc/cdi/nvidia.yaml")
    assert "[cdi_spec_duplicate]" in run(fleet, "site", ONE).text
    node.run("cmp /etc/cdi/nvidia.yaml /var/run/cdi/nvidia.yaml; rm /etc/cdi/nvidia.yaml")


def test_a_hung_nvidia_smi_ends_in_a_finding(fleet):
    node = fleet.node("gpu1")
    node.hang_nvidia_smi()
    try:
        refused(fleet, node, "driver_unresponsive", "-ehost_driver_probe_timeout=1")
    finally:
        node.hang_nvidia_smi(False)


def test_a_lost_gpu_fails_its_own_node_and_is_in_the_table(fleet):
    node = fleet.node("gpu2")
    node.drop_gpu_from_bus(1)
    before = fingerprint(node)
    outcome = run(fleet, "site", REBOOT, rc=2)
    assert "GPU 0000:27:00.0 fell off the bus" in outcome.text
    assert re.search(r"gpu1 .* -\ngpu2 .* FAILED.* REFUSED: gpu_lost", outcome.text)
    assert fingerprint(node) == before
    node.reboot()


def test_the_driver_module_unloads_and_loads_and_names_a_holder(fleet):
    def module(state, check=True):
        arguments = ("gpu1", "-b", "-m", "gpufleet.nvidia.nvidia_driver_state", "-a", f"state={state}")
        return run_command("ansible", *arguments, env=fleet.env, check=check).stdout

    node = fleet.node("gpu1")
    node.run("systemd-run --unit=trainer --property=StandardInput=file:/dev/nvidia0 --service-type=exec sleep 600")
    assert "in use by sleep (pid" in module("unloaded", check=False)
    node.run("systemctl stop trainer")
    assert '"health": "not_loaded"' in module("unloaded")
    assert re.search(r'(?s)"changed": true.*"health": "healthy"', module("loaded"))
    node.run("systemctl start nvidia-persistenced")


@pytest.mark.parametrize("source", ["tarball", "git"])
def test_site_runs_when_installed_outside_the_checkout(fleet, tmp_path, source):
    env = {**fleet.env, "ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "collections")}
    origin = f"git+file://{CHECKOUT}"
    if source == "tarball":
        run_command("ansible-galaxy", "collection", "build", "--output-path", tmp_path, CHECKOUT, env=env)
        (origin,) = tmp_path.glob("*.tar.gz")
        with tarfile.open(origin) as tarball:
            folders = {name.partition("/")[0] for name in tarball.getnames() if "/" in name}
        assert folders == {"changelogs", "docs", "examples", "meta", "playbooks", "plugins", "roles"}
    run_command("ansible-galaxy", "collection", "install", origin, env=env, cwd=tmp_path)
    node = fleet.node("gpu1")
    node.run("apt-mark unhold nvidia-smi")
    run_command("ansible-playbook", "gpufleet.nvidia.site", ONE, env=env, cwd=tmp_path)
    assert "nvidia-smi" in node.run("apt-mark showhold").stdout.split()


def test_no_reboot_into_a_kernel_without_a_module(fleet):
    node = fleet.node("gpu2")
    release = fleet.archive.publish_newer_kernel()
    node.run(f"apt-get update -qq; apt-get install -y linux-image-{release}")
    options = '-e{"host_driver_module_options": {"NVreg_EnableGpuFirmware": 0}}'
    assert release in refused(fleet, node, "reboot_unsafe", REBOOT, options)
    node.run("apt-get install -y linux-headers-$(dpkg --print-architecture)")
    assert "WARNING" not in run(fleet, "site", "--limit=gpu2").text


@pytest.mark.slow
def test_absent_shows_its_list_and_then_purges_it_and_spares_the_toolkit(fleet):
    node, absent = fleet.node("gpu1"), (ONE, "-ehost_driver_state=absent")
    before = fingerprint(node)
    listed = re.search(r"  Purge (.*)", run(fleet, "site", *absent, "--check").text)[1].split(", ")
    assert fingerprint(node) == before

    installed = "dpkg-query -W -f '${binary:Package}\\n'"
    had = set(node.run(installed).stdout.split())
    run(fleet, "site", *absent)
    assert had - set(node.run(installed).stdout.split()) == {name for name in listed if not name.startswith("/")}
    node.run("test ! -e /sys/module/nvidia; test ! -e /var/run/cdi/nvidia.yaml; which nvidia-ctk")
    assert "blacklist nouveau" in node.run("cat /etc/modprobe.d/*.conf").stdout
    assert run(fleet, "site", *absent).changed == 0

    run(fleet, "site", ONE)
    assert "A100" in fleet.run_gpu_pod(node)


@pytest.mark.slow
def test_hardware_faults_are_named_and_end_with_their_causes(fleet, tmp_path):
    node, result = fleet.node("gpu2"), tmp_path / "health.json"
    tasks = [
        {"gpufleet.nvidia.nvidia_gpu_health": None, "become": True, "register": "health"},
        {"copy": {"content": "{{ health | to_json }}", "dest": str(result)}, "delegate_to": "localhost"},
    ]
    (tmp_path / "health.yml").write_text(json.dumps([{"hosts": "gpu2", "gather_facts": False, "tasks": tasks}]))

    def actions():
        run(fleet, str(tmp_path / "health.yml"))
        health = json.loads(result.read_text())
        assert health["unknown"] in ([], ["nvidia_smi", "nvlink"])
        return [gpu["action"] for gpu in health["gpus"]]

    gpu_faults.plant(node, "remap_pending", 0)
    gpu_faults.plant(node, "remap_failed", 1)
    assert actions() == ["reset", "replace"]
    audited = run(fleet, "audit", "-eaudit_cluster=false", f"-eaudit_metrics_file={tmp_path}/gpus.prom", rc=2).text
    assert re.search(r"gpu1 +bare_metal .*\ngpu2 +FAULT bare_metal .* gpu_repair_pending", audited), audited
    assert 'action="replace"} 1' in (tmp_path / "gpus.prom").read_text()

    # From a driver root like the operator's, which has only busybox.
    publish = "from sim.driver_container import _publish; _publish('550.163.01', open('/usr/bin/nvidia-smi').read())"
    node.run(f'cd /usr/lib/lab; python3 -c "{publish}"')
    smi, uuids = "chroot /run/nvidia/driver nvidia-smi", [gpu["uuid"] for gpu in json.loads(result.read_text())["gpus"]]
    busy = node.run(f"{smi} -pm 0; exec 3</dev/nvidia0; {smi} --gpu-reset -i {uuids[0]}", check=False)
    assert (busy.returncode, "In use by another client" in busy.stdout) == (255, True), busy
    for uuid in uuids:
        node.run(f"{smi} --gpu-reset -i {uuid}; echo 'GPU reset executed: {uuid}' >/dev/kmsg")
    assert actions() == ["none", "replace"]

    gpu_faults.plant(node, "lost", 0)
    assert actions()[0] == "reboot"
    node.reboot()
    assert actions() == ["none", "replace"]
    gpu_faults.replace_cards(node)
    assert (actions(), json.loads(result.read_text())["healthy"]) == (["none", "none"], True)
