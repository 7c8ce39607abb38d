---
- name: Write the files for Git, without nodes or a cluster
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  # Ansible then starts no worker for the other hosts.
  run_once: true # noqa: run-once[play]
  tasks:
    - name: Derive the values, and write the files
      gpufleet.nvidia.private_step:
        operation: render
        step: write
      delegate_to: localhost
      become: false
      register: __gpufleet_rendered

    - name: Publish the files
      gpufleet.nvidia.private_step:
        operation: render
        step: publish
      delegate_to: localhost
      become: false
      no_log: true

    - name: Fail if the files were refused
      ansible.builtin.fail:
        msg: "{{ __gpufleet_rendered.refusal }}"
      delegate_to: localhost
      when: __gpufleet_rendered.refusal | length > 0
