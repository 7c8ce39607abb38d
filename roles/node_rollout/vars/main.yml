---
__node_rollout_kubectl_host: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
