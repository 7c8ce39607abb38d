---
- name: Observe
  ansible.builtin.import_tasks: observe.yml

- name: Prove the GPU nodes
  ansible.builtin.include_tasks: prove.yml
  when: __operator_handoff_host.has_cards or __operator_handoff_host.has_lost_gpus
