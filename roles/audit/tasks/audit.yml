---
- name: Observe the host # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: audit
    step: observe
  run_once: "{{ ansible_play_hosts_all | length | gpufleet.nvidia._too_many }}"

- name: Read the cluster, and judge each layer # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: audit
    step: report
  delegate_to: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
  become: false
  run_once: true
  register: __audit_report

# Before 2.19, Ansible walks a whole variable for each host that looks into it.
- name: Keep the failures apart from the report # noqa: run-once[task]
  ansible.builtin.set_fact:
    __audit_failures: "{{ __audit_report.failures }}"
  run_once: true
