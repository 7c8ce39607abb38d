#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_packages
short_description: Ask whether the operator's driver pod could get its packages
version_added: 1.0.0
description:
  - Reports no change, because it leaves nothing behind. Check mode starts no pod.
options:
  questions:
    description: As JSON, each host's driver settings and the pod that asks.
    type: str
    required: true
  selector:
    description: A label selector for the pods.
    type: str
    required: true
  timeout:
    description: Seconds that they may take.
    type: int
    required: true
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

import json
from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.package_probe import probe
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    asked = json.loads(options["questions"])
    questions = {host: {**each, "pod": None} if check_mode else each for host, each in asked.items()}
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    answers = probe(kubectl, questions, options["selector"], options["timeout"])
    return {"changed": False, "answers": {host: asdict(answer) for host, answer in answers.items()}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **CONNECTION_OPTIONS,
            "questions": {"type": "str", "required": True, "no_log": True},
            "selector": {"type": "str", "required": True},
            "timeout": {"type": "int", "required": True},
        },
        supports_check_mode=True,
    )
    report(module, lambda: work(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
