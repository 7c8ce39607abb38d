"""Migrations from other starting points than an operator of our own."""

import re

import pytest
import yaml

from tests.lab import Lab, cluster
from tests.lab.commands import run as run_command
from tests.lab.commands import wait_for
from tests.support.fleet import REBOOT, REGISTRY, RESTART, prove, run
from tests.support.migration import NEW_BRANCH, PERMITTED, driver_owner, kube_node, software

pytestmark = pytest.mark.slow
ONE = (*PERMITTED, "--limit=gpu1")
HOST_DRIVERS = {"driver": {"enabled": False, "repository": "registry.lab/nvidia"}, "toolkit": {"enabled": False}}


@pytest.fixture
def fresh(request):
    lab = Lab.up(getattr(request, "param", "default"))
    run(lab, "site", RESTART)
    yield lab
    Lab.down()


def plugins_on(node):
    """The namespaces of its device plugins."""
    pods = cluster.items(f"/api/v1/pods?fieldSelector=spec.nodeName={node.kubernetes_name}")
    return [
        pod["metadata"]["namespace"]
        for pod in pods
        if pod["spec"]["containers"][0].get("command") == ["nvidia-device-plugin"]
    ]


def test_from_the_standalone_plugin_each_node_has_one_allocator(fresh):
    first, second = fresh.gpu_nodes
    run(fresh, "handoff", "-eoperator_handoff_stack=device_plugin")
    run(fresh, "verify")
    before = software(first)
    run(fresh, "migrate", *ONE)
    assert (plugins_on(first), plugins_on(second)) == (["gpu-operator"], ["nvidia-device-plugin"])
    prove(fresh)
    again = run(fresh, "handoff", *PERMITTED, "--diff")
    assert again.changed == 0, again.text
    run(fresh, "rollback", *ONE)
    assert (plugins_on(first), software(first)) == (["nvidia-device-plugin"], before)


def test_under_gitops_the_run_stops_until_the_written_values_are_live(fresh, tmp_path):
    namespace, node = fresh.plant_operator("flux", HOST_DRIVERS), fresh.node("gpu1")
    run(fresh, "verify")
    desired = (*ONE, f"-eoperator_handoff_output_dir={tmp_path}")
    assert "[values_pending]" in run(fresh, "migrate", *desired).text
    assert driver_owner(node) == "host"
    written = tmp_path / "migration-values.yaml"
    assert list(yaml.safe_load(written.read_text())) == ["driver", "toolkit"]
    apply = ("gpu-stack", fresh.charts["operator"], f"--namespace={namespace}", "--reuse-values", "--force-conflicts")
    run_command("helm", "upgrade", *apply, f"--values={written}", env=fresh.env)
    run(fresh, "migrate", *desired)
    assert [driver_owner(each) for each in fresh.gpu_nodes] == ["operator", "host"]


def test_a_fleet_that_was_set_up_by_hand(fresh):
    """A release of the user's own, a runfile under MIG, Secure Boot, and a driver that the archive has dropped."""
    first, second = fresh.gpu_nodes
    own = "--set=driver.enabled=false,driver.repository=registry.lab/nvidia,toolkit.enabled=false,mig.strategy=mixed"
    fresh.kubectl("label", "node", first.kubernetes_name, "nvidia.com/mig.config=all-balanced")
    install = ("gpu-operator", fresh.charts["operator"], "--namespace=gpu-operator", "--create-namespace", own)
    run_command("helm", "install", *install, env=fresh.env)
    run(fresh, "verify")
    wait_for("the partitions", lambda: kube_node(first)["status"]["allocatable"].get("nvidia.com/mig-3g.20gb") == "1")
    first.run("printf '#!/bin/sh\\nrm $0\\n' >/usr/bin/nvidia-uninstall; chmod +x /usr/bin/nvidia-uninstall")
    first.run("mkdir -p /usr/local/cuda-12.4; touch /usr/local/cuda-12.4/nvcc")
    variable = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
    second.run(f"mount -t tmpfs efi /sys/firmware; mkdir -p $(dirname {variable})")
    second.run(f"printf '\\6\\0\\0\\0\\1' >{variable}")
    allowed = (REBOOT, RESTART, NEW_BRANCH, "-eoperator_handoff_adopt=true")
    text = run(fresh, "migrate", *allowed, rc=2).text
    assert ("REFUSED: migration_unsupported" in text, "REFUSED: secure_boot_unsigned" in text) == (True, True), text

    fresh.archive.publish_newer_driver()
    second.run("rm /usr/bin/dpkg-repack; apt-get clean")
    text = run(fresh, "migrate", *allowed, "-enode_migration_uninstall_runfile=true", rc=2).text
    assert re.search(r"(?s)gpu1 +migrated.*REFUSED: way_back_missing.*values_diverged", text), text
    assert first.run("chroot /run/nvidia/driver nvidia-smi -L").stdout.count("UUID: MIG-") == 4
    first.run("test -e /usr/local/cuda-12.4/nvcc -a ! -e /usr/bin/nvidia-uninstall")
    assert "came from a runfile" in run(fresh, "rollback", *ONE, rc=2).text


@pytest.mark.parametrize("fresh", ["rke2"], indirect=True)
def test_rke2_goes_forward_and_back(fresh):
    node = fresh.node("gpu2")
    run(fresh, "handoff", REGISTRY)
    run(fresh, "verify")
    before = software(node)
    run(fresh, "migrate", *PERMITTED, "--limit=gpu2")
    assert driver_owner(node) == "operator"
    run(fresh, "rollback", *PERMITTED)
    assert (driver_owner(node), software(node)) == ("host", before)
