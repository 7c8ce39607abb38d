---
- name: Repair the node
  when: "'quarantine' not in __node_rollout_route.steps"
  block:
    - name: Choose the steps
      gpufleet.nvidia.private_step:
        cluster: take_up
      delegate_to: "{{ __node_repair_kubectl_host }}"
      become: false
      register: __node_repair_plan

    - name: Take the mildest step
      ansible.builtin.include_tasks: attempt.yml
      vars: {__node_repair_attempt: "{{ __node_repair_plan.attempts[0] }}"}
      when: __node_repair_plan.attempts | length > 0

    - name: Take the next step
      ansible.builtin.include_tasks: attempt.yml
      vars: {__node_repair_attempt: "{{ __node_repair_plan.attempts[1] }}"}
      when: __node_repair_plan.attempts | length > 1 and not __node_rollout_health.is_well

    - name: Judge the node
      gpufleet.nvidia.private_step:
        cluster: conclude
      delegate_to: "{{ __node_repair_kubectl_host }}"
      become: false

- name: Leave the Node cordoned, with the reason
  gpufleet.nvidia.private_step:
    cluster: quarantine
  delegate_to: "{{ __node_repair_kubectl_host }}"
  become: false
  when: "'quarantine' in __node_rollout_route.steps"
