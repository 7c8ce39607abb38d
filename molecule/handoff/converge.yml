---
- name: Prepare the fleet
  ansible.builtin.import_playbook: gpufleet.nvidia.site

- name: Hand it to the operator
  ansible.builtin.import_playbook: gpufleet.nvidia.handoff

- name: Renew the host's CDI spec, which is from before the MIG layout
  ansible.builtin.import_playbook: gpufleet.nvidia.site

- name: Prove it
  ansible.builtin.import_playbook: gpufleet.nvidia.verify
