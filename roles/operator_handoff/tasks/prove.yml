---
- name: Wait until the cluster serves the nodes # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: verify
    step: wait
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
  register: __operator_handoff_wait

- name: Observe again, since the operator may have brought a driver meanwhile
  gpufleet.nvidia.private_step:
    operation: verify
    step: observe

- name: Check each layer, and run the pods of each healthy node's level # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: verify
    step: check
    settled: "{{ __operator_handoff_wait.settled }}"
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
  register: __operator_handoff_proof

- name: Name the first broken layer
  ansible.builtin.fail:
    msg: "{{ __operator_handoff_proof.errors[inventory_hostname] }}"
  when: inventory_hostname in __operator_handoff_proof.errors
