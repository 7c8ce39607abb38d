---
- name: Go on with the nodes that were only just let in
  ansible.builtin.include_tasks: round.yml
  when: __operator_handoff_host.has_cards and __operator_handoff_round.has_sequel | default(false)
