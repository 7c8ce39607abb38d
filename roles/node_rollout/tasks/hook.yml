---
- name: Check the lock and the cordon
  gpufleet.nvidia.private_step:
    cluster: "{{ __node_rollout_hook }}"
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  register: __node_rollout_hook_needs

- name: Run the user's tasks
  ansible.builtin.include_tasks: "{{ __node_rollout_route.hooks[__node_rollout_hook] }}"
  vars:
    node_migration_node: "{{ __node_rollout_route.node }}"
    node_migration_direction: "{{ __node_rollout_route.direction }}"

- name: Check that they could reach the host
  gpufleet.nvidia.private_step:
    node: reach

- name: Check that they could reach the hosts that they delegate to
  gpufleet.nvidia.private_step:
    node: reach
  delegate_to: "{{ __node_rollout_delegate }}"
  become: false
  loop: "{{ __node_rollout_hook_needs.delegates }}"
  loop_control: {loop_var: __node_rollout_delegate}
