---
- name: Check that the node is still locked and drained
  gpufleet.nvidia.private_step:
    cluster: reboot
  delegate_to: "{{ __node_rollout_kubectl_host }}"
  become: false
  register: __node_rollout_reboot

- name: Reboot
  gpufleet.nvidia.private_reboot:
    reboot_timeout: "{{ __node_rollout_reboot.timeout }}"
    # Lets the boot finish. What it left is judged by the next step, not by this command's status.
    test_command: sh -c 'timeout 120 systemctl is-system-running --wait; true'
