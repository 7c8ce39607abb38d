---
- name: Find the nodes whose GPUs have failed, and save their evidence
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Plan
      block:
        - name: Plan
          ansible.builtin.import_role:
            name: gpufleet.nvidia.node_repair
            # The role's own check accepts more spellings, such as a survey's empty string, and says more.
            rolespec_validate: false
      always:
        - name: Report now if no host is left for the last play # noqa: run-once[task]
          gpufleet.nvidia.private_report:
            playbook: repair
          delegate_to: localhost
          become: false
          run_once: true
          when: ansible_play_hosts | length == 0

- name: Roll out
  ansible.builtin.import_playbook: private_rollout.yml

- name: Report
  ansible.builtin.import_playbook: private_report.yml
  vars:
    __gpufleet_playbook: repair
