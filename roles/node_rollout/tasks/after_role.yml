---
# For a role in the user's play, after the work that disrupts nothing.
- name: Verify
  ansible.builtin.include_tasks: verify.yml
  when: __node_rollout_plan.has_steps and not __node_rollout_plan.check_mode

- name: Queue
  ansible.builtin.import_tasks: queue.yml

- name: Refuse a node that cannot leave service
  ansible.builtin.fail:
    msg: "{{ __node_rollout_checked.refused[inventory_hostname] }}"
  when: inventory_hostname in __node_rollout_checked.refused

- name: Roll out
  ansible.builtin.import_tasks: main.yml
  vars:
    __node_rollout_batches: "{{ __node_rollout_checked.batches }}"
