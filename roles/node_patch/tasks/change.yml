---
- name: Check the lock
  ansible.builtin.import_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: confirm

- name: Patch the node, or go back
  ansible.builtin.include_tasks: "{{ 'back' if 'go_back' in __node_rollout_route.steps else 'forward' }}.yml"

- name: Reboot
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: reboot_and_wait
  when: __node_patch_step.reboots

- name: Check that the node runs the wanted kernel and driver
  gpufleet.nvidia.private_step:
    node: check_boot

- name: Verify, and run a pod on a GPU
  ansible.builtin.import_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: health

- name: Make the running kernel the default
  gpufleet.nvidia.private_step:
    node: make_default
