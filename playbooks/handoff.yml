---
- name: Hand the GPU nodes to the cluster
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Hand the GPU nodes to the cluster
      block:
        - name: Hand the GPU nodes to the cluster
          ansible.builtin.import_role:
            name: gpufleet.nvidia.operator_handoff
            tasks_from: start
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: handoff
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Roll out
  ansible.builtin.import_playbook: private_rollout.yml

- name: Plan for the nodes that were only just let in
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Plan for the nodes that were only just let in
      block:
        - name: Plan for the nodes that were only just let in
          ansible.builtin.import_role:
            name: gpufleet.nvidia.operator_handoff
            tasks_from: second_round
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: handoff
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Roll those out
  ansible.builtin.import_playbook: private_rollout.yml

- name: Finish
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Finish
      block:
        - name: Finish
          ansible.builtin.import_role:
            name: gpufleet.nvidia.operator_handoff
            tasks_from: finish
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: handoff
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Report
  ansible.builtin.import_playbook: private_report.yml
  vars:
    __gpufleet_playbook: handoff
