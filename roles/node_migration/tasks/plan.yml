---
- name: Check every selected node, and show the plan # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: migration
    step: plan
    direction: "{{ __node_migration_direction | default('migrate') }}"
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  run_once: true
  register: __node_migration_plan
