---
argument_specs:
  main:
    short_description: Hand prepared nodes to the GPU Operator, the device plugin or the DRA driver
    description:
      - Derives the chart's values from the nodes and the cluster, and delivers them with Helm or as files. With
        C(tasks_from=verify) it proves that a pod gets a GPU on each node instead.
      - Sets the fact C(operator_handoff_images). Run it on all GPU hosts at once, without C(serial).
      - Needs root on the nodes, and kubectl and helm on C(gpufleet_kubectl_host). Supports check and diff mode.
    examples: |
      - name: Install the GPU Operator, and run a test pod on each node
        hosts: gpu_nodes
        become: true
        gather_facts: false
        vars:
          operator_handoff_sharing: time_slicing
          operator_handoff_sharing_replicas: 4
        tasks:
          - name: Hand the nodes over
            ansible.builtin.include_role:
              name: gpufleet.nvidia.operator_handoff

          - name: Verify
            ansible.builtin.include_role:
              name: gpufleet.nvidia.operator_handoff
              tasks_from: verify
    options:
      operator_handoff_stack:
        description:
          - V(operator) for the GPU Operator, V(device_plugin) for the standalone device plugin with GPU Feature
            Discovery, or V(dra) for the standalone DRA driver.
        type: str
        default: operator
      operator_handoff_allocator:
        description:
          - V(device_plugin), V(dra) or V(auto), for the operator.
            Unset, the one in use, else the device plugin. V(auto) takes DRA on a new
            cluster that is fit for it. One in use is never replaced.
        type: str
      operator_handoff_delivery:
        description: Install with Helm, or write files for GitOps and change the nodes once those are applied.
        type: str
        choices: [helm, files]
        default: helm
      operator_handoff_chart:
        description:
          - A Helm repository's URL, an C(oci://) reference, or a path on C(gpufleet_kubectl_host). Unset, NVIDIA's.
        type: str
      operator_handoff_chart_version:
        description: A version or release line, in quotes. Unset, the installed one, else the newest.
        type: str
      operator_handoff_release:
        description: The Helm release. Unset, the stack's usual name.
        type: str
      operator_handoff_namespace:
        description: Its namespace. Unset, the stack's usual one.
        type: str
      operator_handoff_adopt:
        description: >-
          Change a release of that name that was installed by hand. C(handoff) takes it over and replaces its values;
          C(migrate) adds to them.
        type: bool
        default: false
      operator_handoff_allow_partial:
        description:
          - Change the values although some GPU nodes were not read, unless that switches a driver or toolkit.
        type: bool
        default: false
      operator_handoff_allow_untested_chart:
        description: Use a chart of a newer release line than the tested ones. A newer patch needs no permission.
        type: bool
        default: false
      operator_handoff_output_dir:
        description:
          - A directory on the controller for C(render), for delivery as files, and for the values that C(migrate) and
            C(upgrade) leave to you.
          - Under delivery by Helm, C(handoff) writes only C(images.txt) there.
        type: str
      operator_handoff_audit_report:
        description: For playbook C(render). The path of an audit's C(report.json), which describes the hosts.
        type: str
      operator_handoff_gitops:
        description: With delivery as files, also write a Flux HelmRelease or an Argo CD Application.
        type: str
        choices: [none, flux, argocd]
        default: none
      operator_handoff_gitops_path:
        description: Where the files lie in your Git repository. With it, Flux or Argo CD brings the other objects too.
        type: str
      operator_handoff_argocd_project:
        description: The Application's project.
        type: str
        default: default
      operator_handoff_argocd_namespace:
        description: The namespace of the Application itself.
        type: str
        default: argocd
      operator_handoff_argocd_destination:
        description: The cluster, by its name in Argo CD or by its server's URL.
        type: str
        default: https://kubernetes.default.svc
      operator_handoff_argocd_repository:
        description: The URL of the Git repository that has the files.
        type: str
      operator_handoff_argocd_revision:
        description: Its branch, tag or commit.
        type: str
        default: HEAD
      operator_handoff_flux_source:
        description: The GitRepository that has the files, as C(namespace/name).
        type: str
        default: flux-system/flux-system
      operator_handoff_flux_secret:
        description: The Secret with which Flux logs in to the chart's repository, in the release's namespace.
        type: str
      operator_handoff_publish_env:
        description: Put the files among AWX's artifacts although your values have C(env) entries.
        type: bool
        default: false
      operator_handoff_values:
        description: Your own chart values, merged last.
        type: dict
        default: {}
      operator_handoff_driver_version:
        description:
          - The version of the operator's driver, or its branch if precompiled. Unset, the running one, else the chart's.
          - C(upgrade) takes the nodes to it a few at a time, and C(handoff) leaves that to the operator.
        type: str
      operator_handoff_driver_module_type:
        description: The kernel modules of the operator's driver.
        type: str
        choices: [auto, open, proprietary]
        default: auto
      operator_handoff_driver_precompiled:
        description: Use precompiled driver images.
        type: bool
        default: false
      operator_handoff_mig_strategy:
        description: V(single) or V(mixed). Unset, the one in use, or V(mixed) if a node has several profiles.
        type: str
      operator_handoff_mig_layout:
        description:
          - Per host. V(all-balanced), V(all-1g.10gb), V(all-disabled), profiles with their counts on each card, or
            V(keep) for hand-made partitions. A change drains the node.
        type: raw
      operator_handoff_sharing:
        description: Per host. How pods share a GPU, V(none), V(time_slicing) or V(mps). A change that involves MPS drains the node.
        type: str
        default: none
      operator_handoff_sharing_replicas:
        description: Per host. The shares of each GPU.
        type: int
        default: 2
      operator_handoff_workload:
        description: Per host. V(container), or V(vm-passthrough) to give the GPUs to virtual machines. A change drains the node.
        type: str
      operator_handoff_device_list_strategy:
        description:
          - How the standalone plugin tells the runtime of a pod's GPUs, V(cdi-cri), V(cdi-annotations), V(volume-mounts)
            or V(envvar). Unset, CDI, and on containerd 1.6 volume mounts.
          - Under V(envvar), a pod that asks for no GPU can take all of them.
        type: str
      operator_handoff_taints:
        description: Taints that reserve the GPU nodes, each C(key=value:NoSchedule). The stack tolerates them.
        type: list
        elements: raw
        default: []
      operator_handoff_tolerated_taints:
        description: Other taints for the stack to tolerate. One with no effect stands for all three.
        type: list
        elements: raw
        default: []
      operator_handoff_registry:
        description: A private registry that mirrors the images under their upstream paths.
        type: str
      operator_handoff_pull_secrets:
        description: Names of image pull secrets in the namespace.
        type: list
        elements: raw
        default: []
      operator_handoff_digests:
        description: Digests to pin, by image name.
        type: dict
        default: {}
      operator_handoff_pod_security:
        description: The Pod Security level to label the namespace with, or V(none) for no label.
        type: str
        choices: [privileged, none]
        default: privileged
      operator_handoff_alerts:
        description: Add a PrometheusRule, a Grafana dashboard, and the exporter's metric list and ServiceMonitor.
        type: bool
        default: false
      operator_handoff_alert_labels:
        description: Labels by which your Prometheus selects that rule and the ServiceMonitors.
        type: dict
        default: {}
      operator_handoff_admission_policy:
        description: Stop pods from taking GPUs past the allocator.
        type: bool
        default: false
      operator_handoff_admission_action:
        description: What the policy does to such a pod. V(warn) admits it, with a warning and an entry in the audit log.
        type: str
        choices: [deny, warn]
        default: deny
      operator_handoff_gpu_namespaces:
        description: Namespaces that the policy exempts, beside the stack's own and C(kube-system).
        type: list
        elements: str
        default: []
      operator_handoff_timeout:
        description: Seconds for the chart's hooks, and for the operator to adopt a node.
        type: int
        default: 600
      operator_handoff_cuda_version:
        description: Per host, for C(verify). The CUDA version that the workloads need, in quotes.
        type: str
      operator_handoff_verify_image:
        description: The test pod's image. Unset, CUDA's vectorAdd sample.
        type: str
      operator_handoff_verify_command:
        description: Its command, as a list or quoted as for a shell, such as C(sh -c "nvidia-smi -L"). Unset, the image's own.
        type: list
        elements: str
        default: []
      operator_handoff_verify_namespace:
        description: Its namespace.
        type: str
        default: default
      operator_handoff_verify_timeout:
        description:
          - Seconds for the stack to serve a node, and for each step of the operator's own upgrades.
          - The operator's driver may take 21 minutes.
        type: int
        default: 1260
      operator_handoff_verify_pod_timeout:
        description: Seconds for the test pod, including its image pull.
        type: int
        default: 300
      operator_handoff_verify_level:
        description:
          - How far C(verify) goes. V(pod) runs the test pod, V(diagnostics) then DCGM's diagnostics, and V(bandwidth) then an
            NCCL all-reduce. The last two need all of a node's GPUs.
        type: str
        choices: [pod, diagnostics, bandwidth]
        default: pod
      operator_handoff_verify_diagnostics_image:
        description: An image with C(dcgmi) and its plugins. Unset, NVIDIA's DCGM image.
        type: str
      operator_handoff_verify_bandwidth_image:
        description: An image with C(all_reduce_perf) of nccl-tests. Unset, NVIDIA's PyTorch image.
        type: str
      operator_handoff_verify_min_bandwidth:
        description: The lowest bus bandwidth that passes, in GB/s. With V(0), a node is only compared with its peers.
        type: int
        default: 0
      operator_handoff_verify_level_timeout:
        description: Seconds for the pod of the diagnostics, and for that of the bandwidth test, each with its image pull.
        type: int
        default: 1800
      # The rest is generated by `make docs`.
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
