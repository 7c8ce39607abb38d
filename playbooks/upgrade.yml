---
- name: Change the version of live nodes' own driver and toolkit
  ansible.builtin.import_playbook: private_migration.yml
  vars:
    __gpufleet_playbook: upgrade
