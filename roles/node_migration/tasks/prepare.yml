---
- name: Turn the operator's driver and toolkit on, and keep both off the nodes # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: migration
    step: prepare
    direction: "{{ __node_migration_direction | default('migrate') }}"
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  run_once: true
  when: __node_migration_plan.prepares
