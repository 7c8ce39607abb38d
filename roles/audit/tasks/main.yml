---
- name: Audit the hosts
  ansible.builtin.import_tasks: audit.yml

- name: Fail on the findings
  ansible.builtin.import_tasks: fail.yml
