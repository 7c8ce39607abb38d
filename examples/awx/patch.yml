---
- name: Run gpufleet.nvidia.patch
  ansible.builtin.import_playbook: gpufleet.nvidia.patch
