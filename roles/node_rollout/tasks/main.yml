---
# The user's play keeps its hosts in step, so there is no window. It runs includes with different items one by one.
- name: Finish the nodes that an earlier run left out of service
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ __node_rollout_batches.unfinished | select('contains', inventory_hostname) }}"
  loop_control:
    loop_var: __node_rollout_batch

- name: Take the canary
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ __node_rollout_batches.canary | select('contains', inventory_hostname) }}"
  loop_control:
    loop_var: __node_rollout_batch

- name: Take the other nodes batch by batch
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ __node_rollout_batches.others | select('contains', inventory_hostname) }}"
  loop_control:
    loop_var: __node_rollout_batch
