---
- name: Move live nodes from their own driver to the operator's
  ansible.builtin.import_playbook: private_migration.yml
  vars:
    __gpufleet_playbook: migrate

- name: Report
  ansible.builtin.import_playbook: private_report.yml
  vars:
    __gpufleet_playbook: migrate
