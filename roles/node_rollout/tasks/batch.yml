---
- name: Roll the node out
  ansible.builtin.import_tasks: node.yml

- name: Fail a node that did not finish
  ansible.builtin.fail:
    msg: "{{ __node_rollout_outcome.error }}"
  when: __node_rollout_outcome.error is string
