---
- name: Check the lock
  ansible.builtin.import_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: confirm

- name: Begin the removal
  gpufleet.nvidia.private_step:
    node: remove
  register: __node_retire_plan

# The runtime's config goes first, so that it never names a program that is gone.
- name: Remove the handler from a config that has been edited since
  gpufleet.nvidia.containerd_runtime_config:
    path: "{{ __node_retire_plan.steps.handler.path }}"
    containerd: "{{ __node_retire_plan.steps.handler.containerd }}"
    template_of: "{{ __node_retire_plan.steps.handler.template_of | default(omit) }}"
    state: absent
    backup: false
  when: "'handler' in __node_retire_plan.steps"

- name: Remove the handler's drop-in
  gpufleet.nvidia.private_runtime:
    operation: drop_in
    arguments: {path: "{{ __node_retire_plan.steps.drop_in }}", text: null}
  when: "'drop_in' in __node_retire_plan.steps"

- name: Purge our packages, and lift our holds
  gpufleet.nvidia.private_packages:
    operation: remove_packages
    arguments: "{{ __node_retire_plan.steps.packages }}"
  when: "'packages' in __node_retire_plan.steps"

- name: Delete our files, and put back those that we changed
  gpufleet.nvidia.private_packages:
    operation: remove_files
    arguments: "{{ __node_retire_plan.steps.files }}"
  when: "'files' in __node_retire_plan.steps"

- name: Remove our system extensions
  gpufleet.nvidia.private_shell_change:
    changes: "{{ __node_retire_plan.steps.extensions }}"
  when: "'extensions' in __node_retire_plan.steps"

- name: Check that the runtime would start
  gpufleet.nvidia.private_step:
    node: check_runtime

- name: Reboot
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: reboot_and_wait
  when: __node_retire_plan.reboots

- name: Remove our labels, taints and annotations, and leave the Node cordoned
  gpufleet.nvidia.private_step:
    cluster: release
  delegate_to: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
  become: false
