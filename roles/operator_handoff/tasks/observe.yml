---
- name: Observe the host # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: observe
  run_once: "{{ ansible_play_hosts_all | length | gpufleet.nvidia._too_many }}"
  register: __operator_handoff_host
