"""All that reaches a node, the cluster, a file or Ansible itself."""
