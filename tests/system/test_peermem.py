"""nvidia-peermem, with a stand-in for OFED's headers. The tests follow one another."""

import pytest

from tests.support.fleet import REBOOT, RESTART, fingerprint, run
from tests.support.patching import patch, versions

pytestmark = pytest.mark.slow
PEERMEM = ("--limit=gpu1", "-ehost_driver_peermem=true")
OFED = "mkdir -p /usr/src/ofa_kernel/default; touch /usr/src/ofa_kernel/default/Module.symvers"
REBUILD = "dkms remove nvidia-current-open/550.163.01 --all; dkms install nvidia-current-open/550.163.01"


def is_loaded(node):
    return node.run("test -d /sys/module/nvidia_peermem", check=False).returncode == 0


def test_a_module_that_was_built_without_ofed_is_named_and_not_set_to_load_at_boot(lab):
    assert "OFED" in run(lab, "site", RESTART, *PEERMEM, rc=2).text
    assert "peermem" not in lab.node("gpu1").run("cat /etc/modules-load.d/*").stdout
    run(lab, "site", RESTART, "--limit=gpu1")
    assert "[peermem_missing]" in run(lab, "audit", *PEERMEM, "-eaudit_fail_on=never").text


def test_it_loads_now_and_at_boot_and_follows_a_patch(lab):
    node = lab.node("gpu1")
    node.run(f"{OFED}; {REBUILD}")
    assert "DMA-BUF" in run(lab, "site", *PEERMEM).text
    assert (is_loaded(node), run(lab, "site", *PEERMEM).changed) == (True, 0)
    assert "[peermem_missing]" not in run(lab, "audit", *PEERMEM, "-eaudit_fail_on=never").text
    lab.archive.publish_newer_driver()
    release = lab.archive.publish_newer_kernel()
    node.run("printf '#!/bin/sh\\n' >/usr/bin/ofed_info; chmod +x /usr/bin/ofed_info; mv /usr/src/ofa_kernel /root")
    before = fingerprint(node)
    assert "[feature_lost]" in run(lab, "patch", REBOOT, *PEERMEM, rc=2).text
    assert "[feature_lost]" in run(lab, "upgrade", REBOOT, *PEERMEM, rc=2).text
    assert fingerprint(node) == before
    node.run("mv /root/ofa_kernel /usr/src")
    patch(lab, node, *PEERMEM, ends="patched, rebooted")
    assert (versions(node), is_loaded(node)) == ((release, "550.164.01"), True)
