---
- name: Fail the hosts whose findings reach audit_fail_on
  ansible.builtin.fail:
    msg: "{{ __audit_failures[inventory_hostname] }}"
  when: inventory_hostname in __audit_failures
