---
- name: Merge the reports of several audits
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Merge, and write the report
      gpufleet.nvidia.private_audit_report:
        merge: true
      register: __audit_report

    - name: Show the nodes
      ansible.builtin.debug:
        msg: "{{ __audit_report.table }}"

    - name: Fail if a finding reaches audit_fail_on
      ansible.builtin.fail:
        msg: "{{ __audit_report.failures.values() | first }}"
      when: __audit_report.failures | length > 0
