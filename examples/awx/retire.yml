---
- name: Run gpufleet.nvidia.retire
  ansible.builtin.import_playbook: gpufleet.nvidia.retire
