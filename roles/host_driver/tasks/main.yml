---
- name: Observe and plan
  gpufleet.nvidia.private_plan:
    roles: [host_driver]
  register: __node_rollout_plan # noqa: var-naming[no-role-prefix]

- name: Check the cluster, and show the plan
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: before_role
  when: __node_rollout_plan.has_work

- name: Apply what disrupts nothing
  ansible.builtin.include_tasks: apply.yml
  vars:
    __host_driver_steps: "{{ __node_rollout_plan.steps.host_driver }}"
  when: __node_rollout_plan.has_steps

- name: Verify, and roll out what disrupts
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: after_role
  when: __node_rollout_plan.has_work
