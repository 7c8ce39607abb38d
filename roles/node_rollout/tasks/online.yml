---
- name: Record the GPUs
  ansible.builtin.import_tasks: record_gpus.yml

- name: Apply and verify
  ansible.builtin.include_tasks: apply.yml
  when: __node_rollout_plan.has_steps
