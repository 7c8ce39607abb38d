---
- name: Check the nodes, pull the image, and show the plan # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: driver_upgrade
    step: plan
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  run_once: true

- name: Keep the operator's own upgrade off, and set the version # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: driver_upgrade
    step: prepare
  delegate_to: "{{ __node_migration_kubectl_host }}"
  become: false
  run_once: true
