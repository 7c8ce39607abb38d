---
- name: Choose the old kernel
  gpufleet.nvidia.private_step:
    node: go_back
  register: __node_patch_step

- name: Reboot into the old kernel
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: reboot_and_wait
  when: __node_patch_step.reboots

- name: Put the old packages back
  gpufleet.nvidia.private_step:
    node: restore
  register: __node_patch_step
