---
# What site and reboot share. Private to the collection.
- name: Plan
  hosts: "{{ gpufleet_hosts | default('all', true) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Observe and plan # noqa: run-once[task]
      gpufleet.nvidia.private_plan:
        operation: "{{ __gpufleet_playbook }}"
        roles: "{{ __gpufleet_roles }}"
      run_once: "{{ ansible_play_hosts_all | length | gpufleet.nvidia._too_many }}"
      register: __node_rollout_plan

- name: Apply what disrupts nothing, on all nodes at once
  hosts: "{{ 'working' | gpufleet.nvidia._hosts }}"
  gather_facts: false
  become: true
  tasks:
    - name: Check
      ansible.builtin.import_role:
        name: gpufleet.nvidia.node_rollout
        tasks_from: check

    - name: Apply and verify
      block:
        - name: Apply
          ansible.builtin.include_role:
            name: gpufleet.nvidia.node_rollout
            tasks_from: online
          when: __node_rollout_plan.has_work and inventory_hostname not in __node_rollout_checked.refused
      rescue:
        - name: Note the cause
          gpufleet.nvidia.private_step:
            operation: site
            step: note_failure
            failure: "{{ inventory_hostname | gpufleet.nvidia._failure(hostvars) }}"
          delegate_to: localhost
          become: false

    - name: Queue
      ansible.builtin.import_role:
        name: gpufleet.nvidia.node_rollout
        tasks_from: queue

- name: Roll out
  ansible.builtin.import_playbook: private_rollout.yml

- name: Report
  ansible.builtin.import_playbook: private_report.yml
