#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_relabel
short_description: Change Nodes' labels and taints
version_added: 1.0.0
description:
  - The planner hands it only what differs.
options:
  changes:
    description: By Node, its C(labels), C(annotations), C(add_taints) and C(remove_taints).
    type: dict
    required: true
  confine:
    description: DaemonSets, as namespace/name, to keep afterwards to the Nodes of the standalone plugin.
    type: list
    elements: str
    default: []
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.relabel import confine, patch_nodes
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    if not check_mode:
        patch_nodes(kubectl, options["changes"])
        confine(kubectl, options["confine"])
    return {"changed": bool(options["changes"] or options["confine"])}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "changes": {"type": "dict", "required": True},
            "confine": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
