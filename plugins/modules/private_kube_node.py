#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_node
short_description: Take a Node out of service and bring it back
version_added: 1.0.0
description:
  - Each state is one stage, and can be asked for again safely.
options:
  node:
    description: The Node's name.
    type: str
    required: true
  state:
    description: The stage. V(noted) only returns the DaemonSets that have a Ready pod on the Node.
    type: str
    choices: [noted, cordoned, drained, ready, uncordoned]
    required: true
  purpose:
    description: Why the Node is cordoned. Only V(requested) takes back a V(requested) cordon.
    type: str
    choices: [maintenance, requested]
    default: maintenance
  max_unavailable:
    description: Refuse to cordon while the collection has this many Nodes cordoned.
    type: int
    default: 1
  rules:
    description: What a drain may destroy, as C(force), C(delete_emptydir_data) and C(evict_jobs).
    type: dict
    default: {}
  may_skip:
    description: With V(noted) and V(drained), return the pods that must finish as C(skipped_for), and evict nothing.
    type: bool
    default: false
  boot_id:
    description: The boot ID that the Ready Node must report.
    type: str
  daemon_sets:
    description: DaemonSets that must have a Ready pod on the Node.
    type: list
    elements: str
    default: []
  restart_pods:
    description: Pods of DaemonSets to delete before the wait, by their own name or their DaemonSet's.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds that the drain or the wait may take.
    type: int
    default: 600
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.maintenance import ensure
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "node": {"type": "str", "required": True},
            "state": {
                "type": "str",
                "choices": ["noted", "cordoned", "drained", "ready", "uncordoned"],
                "required": True,
            },
            "purpose": {"type": "str", "choices": ["maintenance", "requested"], "default": "maintenance"},
            "max_unavailable": {"type": "int", "default": 1},
            "rules": {"type": "dict", "default": {}},
            "may_skip": {"type": "bool", "default": False},
            "boot_id": {"type": "str"},
            "daemon_sets": {"type": "list", "elements": "str", "default": []},
            "restart_pods": {"type": "list", "elements": "str", "default": []},
            "timeout": {"type": "int", "default": 600},
        },
        required_if=[("state", "ready", ["boot_id"])],
        supports_check_mode=True,
    )
    kubectl = Kubectl(Host(), module.params["kubeconfig"], module.params["context"])
    report(module, lambda: ensure(kubectl, module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
