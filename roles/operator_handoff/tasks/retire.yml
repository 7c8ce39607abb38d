---
- name: Upgrade the release without them # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: retire_settings
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
