---
- name: Plan and deliver
  ansible.builtin.import_tasks: start.yml

- name: Change the Nodes that need a slot
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
  vars:
    __node_rollout_batches: "{{ __operator_handoff_round.batches }}"
  when: __operator_handoff_round.batches is defined

- name: Plan the second round
  ansible.builtin.import_tasks: second_round.yml

- name: Change the Nodes that were only just let in
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_rollout
  vars:
    __node_rollout_batches: "{{ __operator_handoff_round.batches }}"
  when: __operator_handoff_round.batches is defined and __operator_handoff_round.is_second

- name: Finish
  ansible.builtin.import_tasks: finish.yml
