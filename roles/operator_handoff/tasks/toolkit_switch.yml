---
- name: Edit the toolkit's config
  gpufleet.nvidia.private_toolkit_switch:
    close: "{{ __operator_handoff_closes }}"

- name: Note that for the next plan
  ansible.builtin.set_fact:
    __operator_handoff_host: >-
      {{ __operator_handoff_host | combine({'member': {'strict_devices' if __operator_handoff_closes else 'accepts_mounts': true}},
                                           recursive=true) }}
