#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_checkpoint
short_description: Record a step of a migration on the Node, and secure the Node for it
version_added: 1.0.0
description:
  - It renews the job's claim first, and does nothing if that is lost.
options:
  node:
    description: The Node's name.
    type: str
    required: true
  job:
    description: Who has claimed it.
    type: str
    required: true
  leave:
    description: Only give up the claim, and return the stored record.
    type: bool
    default: false
  seconds:
    description: How long the claim lasts from now.
    type: int
  max_unavailable:
    description: The limit, against which an expired claim is checked again.
    type: int
    default: 1
  rescuing:
    description: Do not wait for pods to end on a Node that is not Ready.
    type: bool
    default: false
  record:
    description: The record. Without one, the stored one is removed.
    type: dict
  service:
    description: V(out) cordons, V(in) takes our cordon back, and V(cordoned) leaves one that was there before us.
    type: str
    choices: [out, in, cordoned]
  operators_upgrade:
    description: V(forget) removes what the operator's driver upgrade has left, and V(undo) takes over its cordon too.
    type: str
    choices: [forget, undo]
  tainted:
    description: Whether the Node has our taint.
    type: bool
    default: false
  labels:
    description: Labels to set, or with a null to remove.
    type: dict
    default: {}
  event:
    description: The C(reason) and C(message) of an Event.
    type: dict
  drain:
    description: Drain with these C(rules), C(timeout) and C(again).
    type: dict
  without_operands:
    description: Wait for the GPU stack's pods to leave.
    type: bool
    default: false
  daemon_sets:
    description: Wait for these to have a Ready pod.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds for each of those two waits.
    type: int
    default: 600
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.checkpoint import leave, pass_checkpoint
from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "node": {"type": "str", "required": True},
            "job": {"type": "str", "required": True},
            "leave": {"type": "bool", "default": False},
            "seconds": {"type": "int"},
            "max_unavailable": {"type": "int", "default": 1},
            "rescuing": {"type": "bool", "default": False},
            "record": {"type": "dict"},
            "service": {"type": "str", "choices": ["out", "in", "cordoned"]},
            "operators_upgrade": {"type": "str", "choices": ["forget", "undo"]},
            "tainted": {"type": "bool", "default": False},
            "labels": {"type": "dict", "default": {}},
            "event": {"type": "dict"},
            "drain": {"type": "dict"},
            "without_operands": {"type": "bool", "default": False},
            "daemon_sets": {"type": "list", "elements": "str", "default": []},
            "timeout": {"type": "int", "default": 600},
        }
    )
    kubectl = Kubectl(Host(), module.params["kubeconfig"], module.params["context"])
    report(module, lambda: (leave if module.params["leave"] else pass_checkpoint)(kubectl, module.params))


if __name__ == "__main__":
    main()
