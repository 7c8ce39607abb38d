---
- name: Give the operator's own upgrade back its nodes # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: driver_upgrade
    step: finish
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  run_once: true
