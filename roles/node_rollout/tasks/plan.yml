---
# For the operations in which each host plans by itself.
- name: Observe the host, and plan its work # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: "{{ __node_rollout_operation }}"
    step: observe
  run_once: "{{ ansible_play_hosts_all | length | gpufleet.nvidia._too_many }}"
  register: __node_rollout_observed

# The task that runs once then takes its variables from a host that has work.
- name: Check the nodes that have work
  ansible.builtin.include_tasks: line_up.yml
  when: __node_rollout_observed.has_work
