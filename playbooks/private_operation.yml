---
# What patch and retire share. Private to the collection.
- name: Plan
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Plan
      block:
        - name: Plan
          ansible.builtin.import_role:
            name: gpufleet.nvidia.node_rollout
            tasks_from: plan
          vars:
            __node_rollout_operation: "{{ __gpufleet_playbook }}"
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: "{{ __gpufleet_playbook }}"
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Roll out
  ansible.builtin.import_playbook: private_rollout.yml

- name: Report
  ansible.builtin.import_playbook: private_report.yml
