#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_objects
short_description: Apply the manifests that differ
version_added: 1.0.0
description:
  - Returns a line for each change.
options:
  wanted:
    description: Manifests to apply, as JSON, which keeps them out of logs as a whole.
    type: str
    required: true
  unwanted:
    description: Objects to delete if they are ours.
    type: list
    elements: dict
    default: []
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.objects import ensure_objects
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    lines = ensure_objects(kubectl, json.loads(options["wanted"]), options["unwanted"], check_mode=check_mode)
    return {"changed": bool(lines), "lines": lines}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "wanted": {"type": "str", "required": True, "no_log": True},
            "unwanted": {"type": "list", "elements": "dict", "default": []},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
