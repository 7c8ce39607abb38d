---
# For all three directions, in the order of STEPS in plugin_utils/_migration/record.py.
- name: Take the GPU stack's pods off the node
  gpufleet.nvidia.private_step:
    cluster: pause
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  when: "'pause' in __node_rollout_route.steps"

- name: Stop what else holds the GPUs, or start it again
  gpufleet.nvidia.private_step:
    node: release
  when: "'release' in __node_rollout_route.steps"

- name: Record that the packages change
  gpufleet.nvidia.private_step:
    cluster: swap
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  when: "'swap' in __node_rollout_route.steps"

- name: Change the driver's packages
  gpufleet.nvidia.private_step:
    node: swap
  when: "'swap' in __node_rollout_route.steps"

- name: Hand over the toolkit
  gpufleet.nvidia.private_step:
    node: toolkit
  when: "'toolkit' in __node_rollout_route.steps"

- name: Reboot
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: reboot
  when: "'reboot' in __node_rollout_route.steps"

- name: Check that the host has the wanted driver
  gpufleet.nvidia.private_step:
    node: prove
  when: "'prove' in __node_rollout_route.steps"

- name: Bring the GPU stack's pods back
  gpufleet.nvidia.private_step:
    cluster: relabel
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  when: "'relabel' in __node_rollout_route.steps"

# For nodes with the operator's driver, an upgrade has only one of these two.
- name: Replace the driver pod
  gpufleet.nvidia.private_step:
    cluster: replace_pod
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  when: "'replace_pod' in __node_rollout_route.steps"

- name: Put the old version back in the values and on the node
  gpufleet.nvidia.private_step:
    cluster: go_back
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  when: "'go_back' in __node_rollout_route.steps"
