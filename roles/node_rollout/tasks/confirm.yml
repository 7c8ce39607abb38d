---
- name: Check that the node is still locked
  gpufleet.nvidia.private_step:
    cluster: change
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
