---
__node_migration_kubectl_host: "{{ gpufleet_kubectl_host | default('localhost', true) }}"
