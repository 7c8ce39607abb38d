---
# `make docs` copies these into each role's argument spec. They are raw, since the roles accept more spellings than
# Ansible's own check does.
gpufleet_allow_reboot:
  description: Allows a drain and a reboot.
  type: raw
  default: false
gpufleet_allow_restart:
  description:
    - Allows a restart of the container runtime on a cluster's node, and a drain where a package change would take the
      GPUs from running containers.
    - Also allows chart values for which the operator replaces its driver or toolkit pods.
    - For C(patch), C(repair), C(retire) and an C(upgrade) of the operator's driver, it allows a drain without a reboot.
  type: raw
  default: false
gpufleet_driver_owner:
  description:
    - Who provides the driver. One of V(host), V(operator) and V(sysext). Unset, the owner that is found, or else V(host).
    - C(site) never changes the owner of a driver that is there.
  type: raw
gpufleet_max_unavailable:
  description: Nodes out of service at once, across all jobs. A number, or a percentage such as V(10%).
  type: raw
  default: 1
gpufleet_max_failures:
  description: Nodes that may fail before no further node starts.
  type: raw
  default: 0
gpufleet_break_lock:
  description: Takes over the locks of a job that has died. Use it only when you know that it has.
  type: raw
  default: false
gpufleet_kubectl_host:
  description:
    - Where kubectl and helm run.
    - On V(localhost) they run as root only if its own host variables set C(ansible_become). On another host, its group
      variables count too.
  type: raw
  default: localhost
gpufleet_kubeconfig:
  description: The path of a kubeconfig file on that host. Unset, kubectl's own. A C(kuberc) file is not read.
  type: raw
gpufleet_kube_context:
  description: A context in that file. One run serves one cluster.
  type: raw
gpufleet_advisories:
  description: A list of security fixes and end-of-life dates to add to the collection's own.
  type: raw
gpufleet_ignored_daemonsets:
  description: A list of DaemonSets, each as C(namespace/name), that only look like parts of a GPU stack.
  type: raw
