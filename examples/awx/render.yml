---
- name: Run gpufleet.nvidia.render
  ansible.builtin.import_playbook: gpufleet.nvidia.render
