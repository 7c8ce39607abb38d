---
- name: Verify the delivery, label the Nodes, and queue those that need a slot # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: plan_round
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
  register: __operator_handoff_round

- name: Keep pods that ask for no GPU from the GPUs
  gpufleet.nvidia.private_step:
    operation: handoff
    step: close_toolkit
  when: inventory_hostname in __operator_handoff_round.closing
