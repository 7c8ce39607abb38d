---
- name: Record the GPUs, so that one that is gone after a boot is noticed
  gpufleet.nvidia.private_shell_change:
    changes: "{{ __node_rollout_plan.gpu_record }}"
  when: __node_rollout_plan.gpu_record | length > 0
