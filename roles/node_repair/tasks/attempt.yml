---
- name: Reset the GPU
  when: __node_repair_attempt == 'reset'
  block:
    - name: Check the lock
      ansible.builtin.import_role:
        name: gpufleet.nvidia.node_rollout
        tasks_from: confirm

    - name: Note the attempt, and take the GPU monitors off the node
      gpufleet.nvidia.private_step:
        cluster: before_reset
      delegate_to: "{{ __node_repair_kubectl_host }}"
      become: false

    - name: Reset the GPU
      gpufleet.nvidia.private_step:
        node: reset

- name: Reboot
  when: __node_repair_attempt == 'reboot'
  block:
    - name: Note the attempt on the Node
      gpufleet.nvidia.private_step:
        cluster: before_reboot
      delegate_to: "{{ __node_repair_kubectl_host }}"
      become: false

    - name: Note the attempt on a host that has no Node
      gpufleet.nvidia.private_step:
        node: note_on_host

    - name: Reboot
      ansible.builtin.import_role:
        name: gpufleet.nvidia.node_rollout
        tasks_from: reboot_and_wait

- name: Check everything again
  ansible.builtin.import_role:
    name: gpufleet.nvidia.node_rollout
    tasks_from: health
