---
- name: Take what the collection has put on the chosen nodes off them again
  ansible.builtin.import_playbook: private_operation.yml
  vars:
    __gpufleet_playbook: retire
