---
- name: Derive the values, show the plan, and write any files # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: plan
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
  register: __operator_handoff_plan

- name: Publish the images that the cluster will pull # noqa: run-once[task]
  ansible.builtin.set_fact:
    operator_handoff_images: "{{ __operator_handoff_plan.images }}"
  run_once: true

- name: Hand the files to the later jobs of a workflow
  ansible.builtin.import_tasks: publish.yml

- name: Carry out the plan
  ansible.builtin.include_tasks: deliver.yml
  when: __operator_handoff_plan.acts
