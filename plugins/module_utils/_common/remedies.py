"""Commands that several findings advise."""

from __future__ import annotations

PUT_BACK = (
    "`ansible -i INVENTORY HOST -b -m include_role -a name=gpufleet.nvidia.node_maintenance "
    "-e node_maintenance_state=in_service`"
)
READ_DRIVER_POD = (
    "Read the log of this node's driver pod. `kubectl get pods -A -o wide -l "
    "app.kubernetes.io/component=nvidia-driver` "
    "shows which it is."
)
READ_OPERATOR = "Read the operator's log: `kubectl logs -n NAMESPACE deployment/gpu-operator`."
