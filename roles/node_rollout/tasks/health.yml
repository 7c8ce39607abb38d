---
- name: Wait until the Node and its GPU pods are back
  gpufleet.nvidia.private_step:
    cluster: verify
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false

- name: Observe the node again
  gpufleet.nvidia.private_step:
    node: observe_again

- name: Check its health
  gpufleet.nvidia.private_step:
    cluster: check
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  register: __node_rollout_health
