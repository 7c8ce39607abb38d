---
# Private to the collection.
- name: Report
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  tasks:
    - name: Show and publish the results # noqa: run-once[task]
      gpufleet.nvidia.private_report:
        playbook: "{{ __gpufleet_playbook }}"
      delegate_to: localhost
      become: false
      run_once: true
      register: __gpufleet_report

    # Even a skipped task forks a worker for each host.
    - name: Stop here if no host has failed
      ansible.builtin.meta: end_play
      when: __gpufleet_report.failures | length == 0

    - name: Fail the nodes that were refused or did not finish
      ansible.builtin.fail:
        msg: "{{ __gpufleet_report.failures[inventory_hostname] }}"
      when: inventory_hostname in __gpufleet_report.failures
