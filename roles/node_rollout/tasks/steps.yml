---
- name: Observe the node as it is now
  gpufleet.nvidia.private_step:
    step: observe

- name: Plan its steps
  gpufleet.nvidia.private_step:
    step: plan
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  register: __node_rollout_route

- name: Save and download
  gpufleet.nvidia.private_step:
    node: save
  when: "'save' in __node_rollout_route.steps"

- name: Take the node out of service
  ansible.builtin.include_tasks: leave.yml
  when: "'drain' in __node_rollout_route.steps"

- name: Change the node and bring it back
  ansible.builtin.include_tasks: return.yml
  when: >-
    'settle' in __node_rollout_route.steps
    and not ('drain' in __node_rollout_route.steps and __node_rollout_progress.called_off | default(false))
