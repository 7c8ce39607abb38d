---
- name: Merge the reports of several audits
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Merge, and write the report
      gpufleet.nvidia.private_step:
        operation: audit
        step: merge
      register: __audit_report

    - name: Fail if a finding reaches audit_fail_on
      ansible.builtin.fail:
        msg: "{{ __audit_report.failures.values() | first }}"
      when: __audit_report.failures | length > 0
