---
argument_specs:
  main:
    short_description: Drain, reboot and restore a Kubernetes node
    description:
      - Takes nodes out of service within C(gpufleet_max_unavailable), and takes back only its own cordon.
      - Its variables apply to every playbook and role that drains or reboots.
      - Needs root on the node and kubectl on C(gpufleet_kubectl_host). Supports check mode.
    options:
      node_maintenance_state:
        description:
          - V(drained) cordons and empties the node, which stays so until V(in_service).
          - V(rebooted) drains, reboots and restores it, and needs C(gpufleet_allow_reboot).
        type: str
        choices: [drained, rebooted, in_service]
        required: true
      node_maintenance_force:
        description: Delete pods that have no controller, and end GPU work outside Kubernetes, instead of stopping.
        type: bool
        default: false
      node_maintenance_delete_emptydir_data:
        description:
          - Evict pods that keep data in an emptyDir volume on disk, instead of refusing the run. That data is lost.
          - Volumes in memory, and those that the cluster autoscaler's C(safe-to-evict) annotations clear, go anyway.
        type: bool
        default: false
      node_maintenance_evict_jobs:
        description: Evict GPU pods that run to completion and pods that are marked not to be evicted, instead of skipping their node.
        type: bool
        default: false
      node_maintenance_wait_timeout:
        description:
          - Seconds for which a cordoned node waits for its jobs, while other nodes go on. It is then uncordoned and
            skipped, unless O(node_maintenance_evict_jobs) is set. With V(0), it is skipped without a cordon.
        type: int
        default: 0
      node_maintenance_wait_for:
        description: A label selector, such as V(work=training), for more pods that must finish before a drain.
        type: str
      node_maintenance_accept_mig_loss:
        description: Reboot a node although nothing would recreate its MIG instances.
        type: bool
        default: false
      node_maintenance_drain_timeout:
        description: Seconds for which refused evictions are retried.
        type: int
        default: 600
      node_maintenance_reboot_timeout:
        description: Seconds that the host may take to come back.
        type: int
        default: 1200
      node_maintenance_ready_timeout:
        description: Seconds that the Node, and the DaemonSet pods that were Ready before, may take to be Ready.
        type: int
        default: 600
