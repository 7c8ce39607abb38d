---
- name: Observe and plan
  gpufleet.nvidia.private_plan:
    roles: [node_maintenance]
  register: __node_rollout_plan # noqa: var-naming[no-role-prefix]

- name: Check the cluster, and show the plan
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: before_role
  when: __node_rollout_plan.has_work

- name: Roll out
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: after_role
  when: __node_rollout_plan.has_work
