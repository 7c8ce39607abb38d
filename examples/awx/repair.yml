---
- name: Run gpufleet.nvidia.repair
  ansible.builtin.import_playbook: gpufleet.nvidia.repair
