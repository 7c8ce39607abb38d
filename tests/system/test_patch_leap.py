"""patch with zypper, and a module that SUSE links into each new kernel."""

import pytest

from tests.support.fleet import RESTART, run
from tests.support.patching import patch, versions

pytestmark = pytest.mark.slow
PROFILE = "leap"


def test_kernel_and_signed_module_move_together(lab):
    node = lab.node("gpu1")
    node.run("zypper -n install lsof cri-tools")
    run(lab, "site", RESTART)
    lab.archive.publish(newer_packages=True, newer_driver=True)
    release = lab.archive.publish_newer_kernel()
    patch(lab, node, ends="patched, rebooted")
    assert versions(node) == (release, "580.160.03")
    assert node.run("rpm -q --qf '%{version} ' lsof cri-tools").stdout == "1.1 1.0 "
    patch(lab, node, "-enode_patch_updates=security", ends="nothing to do: up to date")
