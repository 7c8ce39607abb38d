---
# Private to the collection. Each host keeps its fork to its end, so the next node starts when any node ends.
- name: Roll out, a few nodes at a time
  hosts: "{{ 'queued' | gpufleet.nvidia._hosts }}"
  strategy: ansible.builtin.host_pinned
  gather_facts: false
  become: true
  tasks:
    - name: Roll the node out
      ansible.builtin.import_role:
        name: gpufleet.nvidia.node_rollout
        tasks_from: node
