---
# Four pods share each GPU.
operator_handoff_sharing: time_slicing
operator_handoff_sharing_replicas: 4
