---
- name: Drop the settings that no node uses any more
  ansible.builtin.include_tasks: retire.yml
  when: __operator_handoff_host.has_cards and __operator_handoff_round.retires_settings | default(false)
