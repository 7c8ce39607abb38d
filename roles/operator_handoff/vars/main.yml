---
__operator_handoff_kubectl_host: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
