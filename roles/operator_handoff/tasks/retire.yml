---
- name: Upgrade the release or write the files without them # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: retire_settings
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true

- name: Hand the files to the later jobs of a workflow
  ansible.builtin.import_tasks: publish.yml
