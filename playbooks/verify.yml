---
- name: Prove that a pod gets a GPU on each node
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Verify
      block:
        - name: Check every layer
          ansible.builtin.import_role:
            name: gpufleet.nvidia.operator_handoff
            tasks_from: verify
      always:
        - name: Publish the results # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: verify
          delegate_to: localhost
          become: false
          run_once: true
