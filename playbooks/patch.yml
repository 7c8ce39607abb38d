---
- name: Update the system, the kernel and the driver of live nodes together
  ansible.builtin.import_playbook: private_operation.yml
  vars:
    __gpufleet_playbook: patch
