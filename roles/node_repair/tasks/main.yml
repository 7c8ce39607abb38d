---
- name: Observe the host and its hardware # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: repair
    step: observe
  run_once: "{{ ansible_play_hosts_all | length | gpufleet.nvidia._too_many }}"
  register: __node_repair_observed

# The tasks that run once then take their variables from a GPU host.
- name: Judge the GPU nodes
  ansible.builtin.include_tasks: plan.yml
  when: __node_repair_observed.has_work
