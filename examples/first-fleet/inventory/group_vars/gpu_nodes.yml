---
# Pin versions, so that a node added next year gets the same as these.
host_driver_branch: 580
container_toolkit_version: 1.20.0
operator_handoff_chart_version: v26.7.0

gpufleet_max_unavailable: 10%
