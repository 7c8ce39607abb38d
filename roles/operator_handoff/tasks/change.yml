---
- name: Change the Node's labels, and wait for the operator
  gpufleet.nvidia.private_step:
    cluster: change
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  become: false

- name: Keep pods that ask for no GPU from the GPUs, if that is due
  gpufleet.nvidia.private_step:
    node: close_toolkit
