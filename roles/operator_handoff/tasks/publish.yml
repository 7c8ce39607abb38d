---
- name: Publish the files # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: publish
  delegate_to: localhost
  become: false
  run_once: true
  no_log: true
  when: __operator_handoff_plan.publishes
