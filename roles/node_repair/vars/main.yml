---
__node_repair_kubectl_host: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
