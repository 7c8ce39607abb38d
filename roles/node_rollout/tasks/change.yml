---
# For the operations that plan a node by itself: site, reboot, and their roles.
- name: Check that the node is still locked
  gpufleet.nvidia.private_step:
    cluster: change
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false

- name: Do the work that had to wait
  ansible.builtin.import_tasks: verify.yml
