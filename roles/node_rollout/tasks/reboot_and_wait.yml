---
- name: Reboot
  ansible.builtin.import_tasks: reboot.yml

- name: Wait for the kubelet of the new boot
  gpufleet.nvidia.private_step:
    cluster: booted
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
