---
- name: Change the version of live nodes' own driver and toolkit
  ansible.builtin.import_playbook: private_migration.yml
  vars:
    __gpufleet_playbook: upgrade

- name: Plan for the nodes with the operator's driver
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Plan for the nodes with the operator's driver
      block:
        - name: Plan for the nodes with the operator's driver
          ansible.builtin.import_role:
            name: gpufleet.nvidia.node_migration
            tasks_from: operator_plan
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: upgrade
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Roll those out
  ansible.builtin.import_playbook: private_rollout.yml

- name: Finish with the operator
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Finish with the operator
      block:
        - name: Finish with the operator
          ansible.builtin.include_role:
            name: gpufleet.nvidia.node_migration
            tasks_from: operator_finish
          when: __node_migration_operator.concerned
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: upgrade
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Report
  ansible.builtin.import_playbook: private_report.yml
  vars:
    __gpufleet_playbook: upgrade
