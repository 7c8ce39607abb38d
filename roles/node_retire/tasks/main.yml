---
- name: Plan
  ansible.builtin.import_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: plan
  vars:
    __node_rollout_operation: retire # noqa: var-naming[no-role-prefix]
