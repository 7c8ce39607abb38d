---
# For a role in the user's play, before its first change.
- name: Check
  ansible.builtin.import_tasks: check.yml

- name: Refuse a node that cannot leave service
  ansible.builtin.fail:
    msg: "{{ __node_rollout_checked.refused[inventory_hostname] }}"
  when: inventory_hostname in __node_rollout_checked.refused

- name: Record the GPUs
  ansible.builtin.import_tasks: record_gpus.yml
