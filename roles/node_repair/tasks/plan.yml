---
- name: Find the nodes that the rules fail # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: repair
    step: triage
  delegate_to: "{{ __node_repair_kubectl_host }}"
  become: false
  run_once: true
  register: __node_repair_triage

- name: Save the evidence
  gpufleet.nvidia.private_step:
    operation: repair
    step: save_evidence
  when: inventory_hostname in __node_repair_triage.faulty

- name: Restart the device plugins that withhold healthy GPUs # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: repair
    step: restart_plugins
  delegate_to: "{{ __node_repair_kubectl_host }}"
  become: false
  run_once: true

- name: Check the cluster, and show the plan # noqa: run-once[task]
  gpufleet.nvidia.private_step:
    operation: repair
    step: plan
  delegate_to: "{{ __node_repair_kubectl_host }}"
  become: false
  run_once: true
