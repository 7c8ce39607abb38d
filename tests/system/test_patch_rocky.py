"""patch with dnf."""

import pytest

from tests.support.fleet import RESTART, run
from tests.support.patching import patch, versions
from tests.support.rpm import locked

pytestmark = pytest.mark.slow
PROFILE = "rocky"


@pytest.fixture(scope="module")
def node(lab):
    lab.node("gpu1").run("dnf -y install lsof cri-tools")
    run(lab, "site", RESTART, "--limit=gpu1", "-ehost_driver_branch=580")
    lab.archive.publish(newer_packages=True, newer_driver=True)
    return lab.node("gpu1")


def test_a_kernel_that_rejects_the_module_stays_installed_and_is_not_the_default(lab, node):
    release, old, locks = lab.archive.publish_newer_kernel(), versions(node), locked(node)
    node.reject_module(release)
    assert "[driver_load_failed]" in patch(lab, node, ends="FAILED, rolled back").text
    assert (versions(node), locked(node)) == (old, locks)
    assert old[0] in node.run("grub2-editenv - list").stdout
    node.reject_module(None)


def test_kernel_and_driver_move_within_the_branch(lab, node):
    release = lab.archive.publish_newer_kernel()
    patch(lab, node, ends="patched, rebooted")
    assert versions(node) == (release, "580.160.03")
    assert node.run("rpm -q --qf '%{version} ' lsof cri-tools").stdout == "1.1 1.0 "
    assert release in node.run("grub2-editenv - list").stdout
    assert (
        "[security_updates_unknown]"
        in patch(lab, node, "-enode_patch_updates=security", ends="nothing to do: up to date").text
    )
