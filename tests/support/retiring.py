"""Compare a node after `retire` with what it was before `site`."""

from tests.lab import Lab, Node

from .fleet import REBOOT, is_cordoned, run, table
from .migration import kube_node

# A purge leaves a daemon's user, as the packages have it. The others are the system's own, and change at each boot.
_NOT_OURS = r"/etc/(ld\.so\.cache|(passwd|group|g?shadow)-?|\.pwd\.lock|\.updated)$"
_STATE = f"""
dpkg-query -W -f '${{db:Status-Abbrev}} ${{binary:Package}} ${{Version}}\\n' 2>/dev/null || true
apt-mark showauto 2>/dev/null || rpm -qa 2>/dev/null | sort
find /etc /usr/local /var/lib/extensions \\( -type f -o -type l \\) -printf '%m %u %l %p\\n' 2>/dev/null |
  grep -vE '{_NOT_OURS}'
find /etc /usr/local -type f -exec md5sum {{}} + | grep -vE '{_NOT_OURS}'
ls -d /var/lib/gpufleet /sys/module/nvidia 2>/dev/null || true
"""


def state(node: Node) -> set[str]:
    return set(node.run(_STATE).stdout.splitlines())


def differences(node: Node, before: set[str]) -> list[str]:
    now = state(node)
    return sorted([*(f"-{line}" for line in before - now), *(f"+{line}" for line in now - before)])


def retire(lab: Lab, *nodes: Node) -> str:
    limit = f"--limit={','.join(node.name for node in nodes)}"
    text = run(lab, "retire", REBOOT, limit, "-egpufleet_max_unavailable=2").text
    assert table(text) == {node.name: "retired, left cordoned" for node in nodes}, text
    for node in nodes:
        found = kube_node(node)
        assert (is_cordoned(lab, node), "gpufleet" in str([found["spec"], found["metadata"]["annotations"]])) == (
            True,
            False,
        )
    return text
