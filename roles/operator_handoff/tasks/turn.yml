---
- name: Change the Node
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  block:
    - name: Have the MIG manager start afresh
      when: __operator_handoff_turn.mig is not none
      block:
        # The state names no layout, so an old "success" would pass for the new one's.
        - name: Clear its state
          ansible.builtin.import_tasks: relabel.yml
          vars:
            __operator_handoff_changes: >-
              {{ {__operator_handoff_turn.node: {'labels': {'nvidia.com/mig.config.state': none}}} }}

        - name: Restart its pod
          gpufleet.nvidia.private_kube_node:
            node: "{{ __operator_handoff_turn.node }}"
            state: ready
            boot_id: "{{ __operator_handoff_host.turn.boot_id }}"
            restart_pods: "{{ __operator_handoff_turn.restart }}"
            kubeconfig: "{{ __operator_handoff_host.turn.kubeconfig }}"
            context: "{{ __operator_handoff_host.turn.context }}"
          when: __operator_handoff_turn.restart | length > 0

    - name: Relabel
      ansible.builtin.import_tasks: relabel.yml
      vars:
        __operator_handoff_changes: "{{ {__operator_handoff_turn.node: __operator_handoff_turn.change} }}"

    - name: Wait for the result
      gpufleet.nvidia.private_handoff_wait:
        turn: "{{ __operator_handoff_turn }}"

- name: Keep pods that ask for no GPU from the GPUs
  ansible.builtin.include_tasks: toolkit_switch.yml
  vars: {__operator_handoff_closes: true}
  when: __operator_handoff_turn.closes

- name: Note that its turn is over
  ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
    __node_converge_plan: "{{ __node_converge_plan | combine({'needs_turn': false}) }}"
