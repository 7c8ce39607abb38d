"""retire leaves a node as it was before site."""

import json
import re
import shlex

import pytest

from tests.lab import Lab
from tests.support.fleet import REBOOT, RESTART, fingerprint, run, table
from tests.support.hgx import fabric_is_up
from tests.support.migration import kube_node
from tests.support.retiring import differences, retire, state

pytestmark = pytest.mark.slow
CONFIG = "/etc/containerd/config.toml"
ORIGIN = "/var/lib/gpufleet/origin.json"


@pytest.fixture
def fresh(request, handed_on):
    handed_on.clear()
    return Lab.up(getattr(request, "param", "default"))


@pytest.mark.parametrize(
    ("fresh", "name"),
    [
        *(("ubuntu", "gpu2"), ("rocky", "gpu1"), ("leap", "gpu1"), ("hgx", "gpu2")),
        *(("rke2", "gpu2"), ("k3s", "gpu2"), ("k0s", "gpu2"), ("sysext", "gpu2"), ("sysext-k0s", "gpu1")),
    ],
    indirect=["fresh"],
)
def test_packages_holds_and_config_files_are_as_they_were(fresh, name):
    node = fresh.node(name)
    before, prebuilt = state(node), ["-ehost_driver_modules=prebuilt"] if fresh.profile == "ubuntu" else []
    run(fresh, "site", RESTART, REBOOT, f"--limit={name}", *prebuilt)
    assert differences(node, before)
    retire(fresh, node)
    assert differences(node, before) == []


@pytest.mark.parametrize("fresh", ["hgx"], indirect=True)
def test_a_b200_that_keeps_its_driver_has_its_fabric_after_the_reboot(fresh):
    node = fresh.node("gpu2")
    run(fresh, "site", RESTART, REBOOT, "--limit=gpu2")
    # As if site had found the driver, and added only Fabric Manager and the toolkit.
    record = json.loads(node.run(f"cat {ORIGIN}").stdout)
    ours = [name for name in record["packages"] if re.search("fabric|nscq|nvlsm|infiniband|container", name)]
    record |= {"driver_before": ["nvidia-kernel-open-dkms", "libcuda1"], "packages": ours}
    node.run(f"echo {shlex.quote(json.dumps(record))} >{ORIGIN}")
    boot_id = node.boot_id()
    assert "reaches the NVSwitches through" in " ".join(retire(fresh, node).split())
    assert (node.boot_id() != boot_id, fabric_is_up(node)) == (True, True)
    assert node.run("apt-mark showhold; command -v nvidia-ctk || true").stdout == ""


def test_what_was_there_first_or_came_since_stays_and_our_marks_go(fresh):
    plain, used = fresh.gpu_nodes
    before = state(plain)
    run(fresh, "site", RESTART, "-egpufleet_max_unavailable=2")
    run(
        fresh,
        "handoff",
        RESTART,
        "-eoperator_handoff_stack=device_plugin",
        "-eoperator_handoff_taints=gpu=yes:NoSchedule",
    )
    used.run(f"echo '# mine' >>{CONFIG}; apt-get install -y lsof")

    untouched = fingerprint(plain)
    assert "[hosts_not_chosen]" in run(fresh, "retire", REBOOT, rc=2).text
    assert "[permission_missing]" in run(fresh, "retire", "--limit=gpu1", rc=2).text
    assert fingerprint(plain) == untouched

    retire(fresh, plain, used)
    assert differences(plain, before) == []
    config = used.run(f"dpkg --status lsof >/dev/null; cat {CONFIG}").stdout
    assert ("# mine" in config, "nvidia" in config) == (True, False)
    assert [taint["key"] for taint in kube_node(plain)["spec"]["taints"]] == ["node.kubernetes.io/unschedulable"]
    again = run(fresh, "retire", REBOOT, "--limit=gpu1")
    assert (table(again.text), again.changed) == ({"gpu1": "nothing to do: nothing of ours is there"}, 0)


def test_without_a_record_only_what_is_provably_ours_goes(fresh):
    by_hand, older = fresh.gpu_nodes
    by_hand.run(
        "sed -i 's/^Components:.*/Components: main contrib non-free non-free-firmware/' /etc/apt/sources.list.d/*; "
        "apt-get update -qq; apt-get install -y nvidia-kernel-dkms nvidia-smi libcuda1 linux-headers-$(dpkg "
        "--print-architecture)"
    )
    before = state(by_hand)
    run(fresh, "site", RESTART, REBOOT, "-egpufleet_max_unavailable=2")
    older.run(f"rm {ORIGIN}")
    text = " ".join(retire(fresh, by_hand, older).split())
    assert differences(by_hand, before) == []
    assert older.run(
        f"dpkg -l | grep -cE ' 550|nvidia-container' || true; grep -c nvidia {CONFIG} || true"
    ).stdout.split() == ["0", "0"]
    assert "An older release prepared this node without a record" in text
