---
- name: Observe a host that has the operator's driver
  gpufleet.nvidia.private_step:
    operation: driver_upgrade
    step: observe
  register: __node_migration_operator

# The tasks that run once then take their variables from such a host.
- name: Prepare the operator
  ansible.builtin.include_tasks: operator_prepare.yml
  when: __node_migration_operator.concerned
