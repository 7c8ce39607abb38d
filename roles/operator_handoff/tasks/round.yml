---
- name: Plan again and relabel # noqa: run-once[task]
  run_once: true
  become: false
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  block:
    - name: Verify the delivery, and plan what remains
      gpufleet.nvidia.private_handoff:
        stage: delivered
      register: __operator_handoff_plan

    - name: Stop if a node was lost in its turn
      ansible.builtin.fail:
        msg: "The other nodes are left as they are, because {{ __operator_handoff_lost | join(', ') }} failed."
      when: __operator_handoff_lost | length > 0

    - name: Relabel
      ansible.builtin.import_tasks: relabel.yml

    # A drain may evict the operator itself, so the DaemonSets must be there before it.
    - name: Wait for the operator's pods on the nodes to repartition
      gpufleet.nvidia.private_handoff_wait:
        managers: "{{ __operator_handoff_repartitioned }}"
      when: __operator_handoff_repartitioned | length > 0
      vars:
        __operator_handoff_repartitioned: >-
          {{ __operator_handoff_plan.turns.values() | rejectattr('mig', 'none') | map(attribute='node') | list }}

- name: Keep pods that ask for no GPU from the GPUs
  ansible.builtin.include_tasks: toolkit_switch.yml
  vars: {__operator_handoff_closes: true}
  when: inventory_hostname in __operator_handoff_plan.closing

- name: Queue
  ansible.builtin.import_tasks: queue.yml

- name: Take turns
  ansible.builtin.include_role:
    name: gpufleet.nvidia.node_converge
    tasks_from: turns
  vars:
    __node_converge_work: {role: operator_handoff, tasks: turn}
  when: __node_converge_plan.needs_turn

- name: Drop the settings that no node uses any more # noqa: run-once[task]
  gpufleet.nvidia.private_handoff:
    stage: deliver
  run_once: true
  become: false
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  when: __operator_handoff_plan.retires_settings
