---
# For the operations that plan a node by itself: site, reboot, and their roles.
- name: Check the lock
  ansible.builtin.import_tasks: confirm.yml

- name: Do the work that had to wait
  ansible.builtin.import_tasks: verify.yml
