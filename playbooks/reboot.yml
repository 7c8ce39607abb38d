---
- name: Drain and reboot the hosts, a few at a time
  ansible.builtin.import_playbook: private_nodes.yml
  vars:
    __gpufleet_playbook: reboot
    __gpufleet_roles: [node_maintenance]
