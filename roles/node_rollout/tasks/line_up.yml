---
- name: Check the cluster, and show the plan # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: "{{ __node_rollout_operation }}"
    step: plan
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  run_once: true
