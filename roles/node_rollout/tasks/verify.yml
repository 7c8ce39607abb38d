---
- name: Observe the node, and plan what is left
  gpufleet.nvidia.private_plan:
  register: __node_rollout_plan

# This ends, because the planner refuses a step that has already run.
- name: Apply what has become possible
  ansible.builtin.include_tasks: apply.yml
  when: __node_rollout_plan.has_steps
