#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_outlook
short_description: Say what taking Nodes out of service would meet
version_added: 1.0.0
description:
  - The number of calls does not depend on the number of Nodes.
options:
  nodes:
    description: By Node, its C(force), C(delete_emptydir_data) and C(evict_jobs).
    type: dict
    required: true
  needs:
    description: What the drained Nodes need from the rest of the cluster.
    type: dict
    default: {}
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.drain_check import Needs, outlooks
from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.losses import DrainRules
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any]) -> dict[str, Any]:
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    nodes = {name: DrainRules(**rules) for name, rules in options["nodes"].items()}
    found = outlooks(kubectl, nodes, Needs(**options["needs"]))
    return {"changed": False, "outlooks": {name: asdict(outlook) for name, outlook in found.items()}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "nodes": {"type": "dict", "required": True},
            "needs": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params))


if __name__ == "__main__":
    main()
