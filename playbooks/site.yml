---
- name: Prepare the GPU nodes
  ansible.builtin.import_playbook: private_nodes.yml
  vars:
    __gpufleet_playbook: site
    __gpufleet_roles: [host_driver, container_toolkit, sysext_guard]
