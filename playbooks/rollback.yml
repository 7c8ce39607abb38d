---
- name: Give nodes their own driver back
  ansible.builtin.import_playbook: private_migration.yml
  vars:
    __gpufleet_playbook: rollback

- name: Report
  ansible.builtin.import_playbook: private_report.yml
  vars:
    __gpufleet_playbook: rollback
