---
# What migrate, rollback and upgrade share. Private to the collection.
- name: Check the nodes, and prepare the fleet
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  vars:
    __node_migration_direction: "{{ __gpufleet_playbook }}"
  tasks:
    - name: Check and prepare
      block:
        - name: Check and plan
          ansible.builtin.import_role:
            name: gpufleet.nvidia.node_migration
            # The role's own check accepts more spellings, such as a survey's empty string, and says more.
            rolespec_validate: false

        - name: Prepare
          ansible.builtin.include_role:
            name: gpufleet.nvidia.node_migration
            tasks_from: prepare
          when: __node_migration_observed.has_gpus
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
