---
- name: Have the toolkit accept GPUs as volume mounts
  gpufleet.nvidia.private_step:
    operation: handoff
    step: accept_mounts
  when: inventory_hostname in __operator_handoff_plan.mounting

- name: Label and taint the Nodes # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: label
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true

- name: Install or upgrade the release and its objects # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: deliver
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true

- name: Wait for the operator to adopt the new nodes # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: wait_for_adoption
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true

- name: Follow the operator while it replaces driver and toolkit pods # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: follow
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
  when: __operator_handoff_plan.follows

- name: Wait until the device plugin has stopped using NVIDIA_VISIBLE_DEVICES # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: handoff
    step: wait_for_plugins
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false
  run_once: true
  when: __operator_handoff_plan.isolating | length > 0

- name: Look for pods that the old plugin has served meanwhile
  ansible.builtin.include_tasks: observe.yml
  when: inventory_hostname in __operator_handoff_plan.isolating

- name: Do what had to wait for the release
  ansible.builtin.import_tasks: round.yml
