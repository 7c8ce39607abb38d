---
- name: Have the toolkit accept GPUs as volume mounts
  ansible.builtin.include_tasks: toolkit_switch.yml
  vars: {__operator_handoff_closes: false}
  when: inventory_hostname in __operator_handoff_plan.mounting

- name: Change the cluster # noqa: run-once[task]
  run_once: true
  become: false
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  block:
    - name: Fence the nodes first
      ansible.builtin.import_tasks: relabel.yml

    - name: Install or upgrade the release and its objects
      gpufleet.nvidia.private_handoff:
        stage: deliver
      when: __operator_handoff_plan.deliver

    - name: Wait for the operator to adopt the fenced nodes
      gpufleet.nvidia.private_handoff_wait:
        adoptions: "{{ __operator_handoff_plan.adoptions }}"
      when: __operator_handoff_plan.adoptions | length > 0

- name: Follow the operator while it replaces driver and toolkit pods
  ansible.builtin.include_tasks: follow.yml
  when: __operator_handoff_plan.watch.nodes | length > 0

- name: Wait until the device plugin has stopped using NVIDIA_VISIBLE_DEVICES # noqa: run-once[task]
  gpufleet.nvidia.private_handoff_wait:
    plugins: "{{ __operator_handoff_plan.isolating.values() | list }}"
  run_once: true
  become: false
  delegate_to: "{{ __operator_handoff_kubectl_host }}"
  when: __operator_handoff_plan.isolating | length > 0

- name: Look for pods that the old plugin has served meanwhile
  ansible.builtin.include_tasks: observe.yml
  when: inventory_hostname in __operator_handoff_plan.isolating

- name: Do what had to wait for the release
  ansible.builtin.import_tasks: round.yml

- name: Go on with the nodes that were only just let in
  ansible.builtin.include_tasks: round.yml
  when: __operator_handoff_plan.turns.values() | rejectattr('drain') | list | length > 0
