#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_trial
short_description: Run pods to their end and remove them
version_added: 1.0.0
description:
  - Reports no change, because it leaves nothing behind.
  - Check mode creates nothing, and returns the pods that the API server would deny.
options:
  objects:
    description: The pods and their claims.
    type: list
    elements: dict
    required: true
  selector:
    description: A label selector for the pods. Without one, as check mode.
    type: str
  timeout:
    description: Seconds that they may take.
    type: int
    default: 300
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

import time
from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.trial_pods import find_denials, run_pods
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    started, objects = time.monotonic(), options["objects"]
    if check_mode or not options["selector"]:
        outcomes = find_denials(kubectl, objects)
    else:
        outcomes = run_pods(kubectl, objects, options["selector"], options["timeout"])
    return {
        "changed": False,
        "outcomes": {name: asdict(outcome) for name, outcome in outcomes.items()},
        "waited": time.monotonic() - started,
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "objects": {"type": "list", "elements": "dict", "required": True},
            "selector": {"type": "str"},
            "timeout": {"type": "int", "default": 300},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
