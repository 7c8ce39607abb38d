---
- name: Run gpufleet.nvidia.reboot
  ansible.builtin.import_playbook: gpufleet.nvidia.reboot
