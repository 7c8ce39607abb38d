#!/usr/bin/python
# Copyright (c) The gpufleet.nvidia maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: private_kube_read
short_description: Read a cluster's Nodes and NVIDIA components
version_added: 1.0.0
description:
  - The number of calls does not depend on the cluster's size.
options:
  rights:
    description: If given, only check that the account has these, each as an access review's resourceAttributes.
    type: list
    elements: dict
  gpu_holders:
    description: If given, only return the pods that the operator evicts for a new driver.
    type: dict
    suboptions:
      awaited:
        description: A label selector for those that it lets finish.
        type: str
        default: ""
  chart_kinds:
    description: If given, only return the Helm releases that come from objects of these kinds.
    type: list
    elements: str
  config_map:
    description: If given, as C(namespace/name), only return its data.
    type: str
  ignored:
    description: DaemonSets, each as C(namespace/name), that are no part of a GPU stack.
    type: list
    elements: str
    default: []
  gpu_pods:
    description: Also return the pods that ask for GPUs.
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.nvidia._common
  - gpufleet.nvidia._common.private
  - gpufleet.nvidia._common.cluster
"""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cluster.gpu_holders import observe_gpu_holders
from ..module_utils._cluster.gpu_pods import observe_gpu_pods
from ..module_utils._cluster.helm_charts import observe_chart_owners
from ..module_utils._cluster.kubectl import CONNECTION_OPTIONS, Kubectl
from ..module_utils._cluster.objects import require_rights
from ..module_utils._cluster.snapshot import observe_cluster
from ..module_utils._common.host import Host
from ..module_utils._common.reporting import report


def work(options: dict[str, Any]) -> dict[str, Any]:
    kubectl = Kubectl(Host(), options["kubeconfig"], options["context"])
    if options["rights"]:
        require_rights(kubectl, options["rights"])
        return {"changed": False}
    if options["gpu_holders"]:
        holders = observe_gpu_holders(kubectl, options["gpu_holders"]["awaited"])
        return {"changed": False, "gpu_holders": list(map(asdict, holders))}
    if options["chart_kinds"]:
        return {"changed": False, "chart_owners": asdict(observe_chart_owners(kubectl, options["chart_kinds"]))}
    if options["config_map"]:
        namespace, name = options["config_map"].split("/")
        return {
            "changed": False,
            "data": (kubectl.find("configmap", name, f"--namespace={namespace}") or {}).get("data", {}),
        }
    cluster = observe_cluster(kubectl, options["ignored"])
    gpu_pods = observe_gpu_pods(kubectl) if options["gpu_pods"] else []
    return {"changed": False, "cluster": asdict(cluster), "gpu_pods": list(map(asdict, gpu_pods))}


def main() -> None:
    options = {
        "rights": {"type": "list", "elements": "dict"},
        "gpu_holders": {"type": "dict", "options": {"awaited": {"type": "str", "default": ""}}},
        "chart_kinds": {"type": "list", "elements": "str"},
        "config_map": {"type": "str"},
        "ignored": {"type": "list", "elements": "str", "default": []},
        "gpu_pods": {"type": "bool", "default": False},
    }
    module = AnsibleModule(argument_spec={**CONNECTION_OPTIONS, **options}, supports_check_mode=True)
    report(module, lambda: work(module.params))


if __name__ == "__main__":
    main()
