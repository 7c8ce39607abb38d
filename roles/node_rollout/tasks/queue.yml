---
- name: Queue the nodes that must leave service # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: site
    step: queue
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  run_once: true
  register: __node_rollout_checked
