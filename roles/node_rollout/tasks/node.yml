---
# One node's rollout, the same for every operation. A failure does not end the host, so that the run reaches its table.
- name: Roll the node out
  # Ansible would drop a lost host past `rescue` and `always`, with its slot. The next step fails it instead.
  ignore_unreachable: true
  block:
    - name: Wait for a slot
      gpufleet.nvidia.private_step:
        step: wait_for_slot
        batch: "{{ __node_rollout_batch | default([]) }}"
      delegate_to: "{{ __node_rollout_kubectl_host }}"
      become: false
      register: __node_rollout_progress

    - name: Take the steps
      ansible.builtin.include_tasks: steps.yml
      when: __node_rollout_progress.started
  rescue:
    - name: Note the cause
      gpufleet.nvidia.private_step:
        step: note_failure
        failure: "{{ inventory_hostname | gpufleet.nvidia._failure(hostvars) }}"
      delegate_to: localhost
      become: false
      register: __node_rollout_progress
  always:
    - name: Undo what can be undone
      ansible.builtin.include_tasks: undo.yml
      when: __node_rollout_progress.must_undo | default(false)

    - name: Free the slot, and record the outcome
      gpufleet.nvidia.private_step:
        step: end
      delegate_to: "{{ __node_rollout_kubectl_host }}"
      become: false
      register: __node_rollout_outcome
