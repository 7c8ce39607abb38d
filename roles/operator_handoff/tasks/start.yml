---
- name: Observe
  ansible.builtin.import_tasks: observe.yml

# The same run of ansible-playbook may have been through this role before.
- name: Start afresh
  ansible.builtin.set_fact:
    __operator_handoff_round: {}

# The tasks that run once then take their variables from a GPU host.
- name: Hand the GPU nodes to the cluster
  ansible.builtin.include_tasks: plan.yml
  when: __operator_handoff_host.has_cards
