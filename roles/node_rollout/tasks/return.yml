---
- name: Change the node
  ansible.builtin.include_role:
    name: "gpufleet.nvidia.{{ __node_rollout_route.role }}"
    tasks_from: change
  when: __node_rollout_route.changes

- name: Verify
  ansible.builtin.import_tasks: health.yml
  when: "'verify' in __node_rollout_route.steps"

- name: Run the tasks before the uncordon
  ansible.builtin.include_tasks: hook.yml
  vars: {__node_rollout_hook: before_uncordon}
  when: "'before_uncordon' in __node_rollout_route.steps"

- name: Uncordon
  gpufleet.nvidia.private_step:
    cluster: uncordon
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  when: "'uncordon' in __node_rollout_route.steps"

- name: Wait for the DaemonSets to recover
  gpufleet.nvidia.private_step:
    cluster: settle
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false

- name: Close the host's record
  gpufleet.nvidia.private_step:
    node: settle
