---
- name: Go back, or leave the node cordoned
  block:
    - name: Take the steps back
      ansible.builtin.include_tasks: steps.yml
  rescue:
    - name: Note that cause too
      gpufleet.nvidia.private_step:
        step: note_failure
        failure: "{{ inventory_hostname | gpufleet.nvidia._failure(hostvars) }}"
      delegate_to: localhost
      become: false
