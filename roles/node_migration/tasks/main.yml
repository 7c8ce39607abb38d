---
- name: Observe the host # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: migration
    step: observe
    direction: "{{ __node_migration_direction | default('migrate') }}"
  run_once: "{{ ansible_play_hosts_all | length | gpufleet.nvidia._too_many }}"
  register: __node_migration_observed

# The tasks that run once then take their variables from a GPU host.
- name: Check the GPU nodes
  ansible.builtin.include_tasks: plan.yml
  when: __node_migration_observed.has_gpus
