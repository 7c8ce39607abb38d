---
- name: Name the first fault of every GPU node
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Check every layer
      ansible.builtin.import_role:
        name: gpufleet.nvidia.audit
        tasks_from: audit

    # Even a skipped task forks a worker for each host.
    - name: Stop here if no host fails
      ansible.builtin.meta: end_play
      when: __audit_failures | length == 0

    - name: Fail on the findings
      ansible.builtin.import_role:
        name: gpufleet.nvidia.audit
        tasks_from: fail
