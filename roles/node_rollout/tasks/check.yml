---
- name: Check the cluster, and show the plan # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: site
    step: check
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  run_once: true
  register: __node_rollout_checked
