#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_lease
short_description: Claim Nodes in the Lease, or give them up
version_added: 1.0.0
description:
  - Tries once, and returns the claims that are in the way.
options:
  state:
    description: Whether the job should have the names.
    type: str
    choices: [claimed, released]
    required: true
  job:
    description: Who asks.
    type: str
    required: true
  names:
    description: The Nodes.
    type: list
    elements: str
    required: true
  seconds:
    description: How long the claim lasts.
    type: int
    default: 0
  max_unavailable:
    description: Nodes that may be claimed or out of service at once.
    type: int
    default: 1
  ended:
    description: Jobs whose claims are void.
    type: list
    elements: str
    default: []
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from dataclasses import asdict, fields
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster import lease
from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    if options["state"] == "released":
        if not check_mode:
            lease.release(kubectl, options["job"], options["names"])
        return {"changed": False}
    wish = lease.Wish(**{each.name: options[each.name] for each in fields(lease.Wish)})
    in_the_way = lease.acquire(kubectl, wish, check_mode=check_mode)
    return {"changed": False, "in_the_way": {name: asdict(claim) for name, claim in in_the_way.items()}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "state": {"type": "str", "choices": ["claimed", "released"], "required": True},
            "job": {"type": "str", "required": True},
            "names": {"type": "list", "elements": "str", "required": True},
            "seconds": {"type": "int", "default": 0},
            "max_unavailable": {"type": "int", "default": 1},
            "ended": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
