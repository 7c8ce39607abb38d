"""What `nvidia_node_facts` and `private_plan` answer on a node."""

from __future__ import annotations

from typing import Any

from .._common.host import Host
from .._common.reporting import result_of
from .facts import as_facts, observe_node


def node_reply(timeout: float, details: bool) -> dict[str, Any]:
    return result_of(
        lambda: {"changed": False, "ansible_facts": {"nvidia_node": as_facts(observe_node(Host(), timeout, details))}}
    )
