---
- name: Cordon, and wait for jobs
  gpufleet.nvidia.private_step:
    cluster: cordon
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  register: __node_rollout_cordon
  when: "'cordon' in __node_rollout_route.steps"

- name: Run the tasks before the drain
  ansible.builtin.include_tasks: hook.yml
  vars: {__node_rollout_hook: before_drain}
  when: "'before_drain' in __node_rollout_route.steps and not __node_rollout_cordon.called_off | default(false)"

- name: Drain
  gpufleet.nvidia.private_step:
    cluster: drain
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  register: __node_rollout_progress
