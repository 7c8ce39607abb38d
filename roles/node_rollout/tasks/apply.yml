---
- name: Apply the driver's steps
  ansible.builtin.include_role:
    name: gpufleet.nvidia.host_driver
    tasks_from: apply
  vars:
    __host_driver_steps: "{{ __node_rollout_plan.steps.host_driver }}"
  when: __node_rollout_plan.steps.host_driver | length > 0

- name: Apply the toolkit's steps
  ansible.builtin.include_role:
    name: gpufleet.nvidia.container_toolkit
    tasks_from: apply
  vars:
    __container_toolkit_steps: "{{ __node_rollout_plan.steps.container_toolkit }}"
  when: __node_rollout_plan.steps.container_toolkit | length > 0

- name: Apply the extensions' steps
  ansible.builtin.include_role:
    name: gpufleet.nvidia.sysext_guard
    tasks_from: apply
  vars:
    __sysext_guard_steps: "{{ __node_rollout_plan.steps.sysext_guard }}"
  when: __node_rollout_plan.steps.sysext_guard | length > 0

- name: Reboot
  ansible.builtin.include_tasks: reboot_and_wait.yml
  when: "'reboot' in __node_rollout_plan.steps.node_maintenance"

- name: Verify
  ansible.builtin.include_tasks: verify.yml
  when: not __node_rollout_plan.check_mode
