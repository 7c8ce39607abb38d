---
- name: Observe the host
  gpufleet.nvidia.private_audit_host:
  register: __audit_host

- name: Report # noqa: run-once[task]
  run_once: true
  become: false
  block:
    - name: Read the cluster, and judge each layer
      gpufleet.nvidia.private_audit_report:
      delegate_to: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
      register: __audit_report

    - name: Show the nodes
      ansible.builtin.debug:
        msg: "{{ __audit_report.table }}"

    # Before 2.19, Ansible walks a whole variable for each host that looks into it.
    - name: Keep the failures apart from the report
      ansible.builtin.set_fact:
        __audit_failures: "{{ __audit_report.failures }}"
