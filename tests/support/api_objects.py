"""Invented Kubernetes objects, and the snapshot that the collection takes of them."""

import json

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.kubectl import Kubectl
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import observe_cluster
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from .machine import SERVER_QUESTION

RESOURCES = "nodes\npods\ndaemonsets.apps\nclusterpolicies.nvidia.com\n"
API_RESOURCES, API_VERSIONS = "kubectl api-resources --output=name", "kubectl api-versions"


def node(host, labels=(), allocatable=()):
    """Matches the member of that name in a Fleet."""
    status = {
        "nodeInfo": {"bootID": f"boot-{host}", "machineID": f"machine-{host}"},
        "conditions": [{"type": "Ready", "status": "True"}],
        "allocatable": {name: str(count) for name, count in dict(allocatable).items()},
    }
    return {"metadata": {"name": f"node-{host}", "labels": dict(labels)}, "status": status}


def cluster_policy(**spec):
    return {"kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}, "spec": spec}


def observe(machine, items, nodes=(), pods=(), **options):
    """The items' namespace is y. Answers about discovery that the machine has already stay."""
    machine.answers["kubectl version --output=json"] = Completed(0, '{"serverVersion": {"gitVersion": "v1.34.3"}}')
    machine.answers[SERVER_QUESTION] = Completed(0, "https://cluster.example:6443")
    machine.answers.setdefault(API_RESOURCES, Completed(0, RESOURCES))
    machine.answers.setdefault(API_VERSIONS, Completed(0, "v1\napps/v1\nnvidia.com/v1\n"))
    for path, found in (
        ("nodes", nodes),
        ("namespaces/y/pods", pods),
        ("namespaces/y/events?fieldSelector=type%3DWarning", []),
    ):
        machine.answers[f"kubectl get --raw /api/v1/{path}"] = Completed(0, json.dumps({"items": list(found)}))
    machine.answers["kubectl"] = Completed(0, json.dumps({"items": items}))
    return observe_cluster(Kubectl(machine, None, None), **options)
