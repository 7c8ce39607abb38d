---
ancestor: null
releases:
  1.0.0:
    changes:
      major_changes:
        - Playbook ``site`` makes GPU nodes ready for pods, on the supported platforms (``docs/platforms.md``).
        - Playbooks ``handoff`` and ``verify`` install the GPU Operator, the device plugin or the DRA driver, and
          prove each node.
        - Playbooks ``migrate``, ``rollback`` and ``upgrade`` change the driver of live nodes, and resume after
          a kill.
        - Playbooks ``audit`` and ``audit_merge`` name each node's first fault, in a table, a JSON report and a
          page.
        - Every playbook publishes its results for AWX, and reads AWX's Kubernetes credential.
        - Roles ``host_driver``, ``container_toolkit``, ``sysext_guard``, ``node_maintenance``, ``operator_handoff``,
          ``node_migration`` and ``audit``.
        - Modules ``nvidia_pci_facts``, ``nvidia_driver_state``, ``nvidia_node_facts``, ``containerd_runtime_config``
          and ``rke2_env_path``.
    release_date: '2026-12-26'
  2.0.0:
    changes:
      breaking_changes:
        - If a fleet is mixed, partly migrated or rolled back, its nodes with their own toolkit may start no new
          GPU pods. Run ``handoff`` or ``migrate`` again. Under GitOps, also apply the new ``objects.yaml``.
        - A drain no longer ends GPU jobs, or pods that are marked not to be evicted. Their node is skipped. To
          evict them, set ``node_maintenance_evict_jobs=true``. A ``handoff`` that upgrades the operator's driver
          under such pods needs it too.
        - '``node_maintenance_delete_emptydir_data`` is now false. Annotate pods whose emptyDir on disk may go,
          such as metrics-server, with ``cluster-autoscaler.kubernetes.io/safe-to-evict=true``, or set the variable
          to true.'
        - '``handoff`` keeps pods that ask for no GPU from the GPUs, and moves the standalone plugin from ``envvar``
          to CDI. On a running fleet, run it once with ``gpufleet_allow_restart=true``. First give ``SYS_ADMIN``
          to monitors that rely on ``NVIDIA_VISIBLE_DEVICES``. To stay as you are, set ``operator_handoff_device_list_strategy=envvar``.
          See ``docs/security.md``.'
        - '``node_migration_deadline``, ``node_migration_query`` and the two hooks now apply to every playbook that
          drains. If your inventory sets them for migrations alone, give them with ``-e`` instead.'
        - Hooks may not use ``pause``, ``add_host`` or ``run_once``. Use ``wait_for`` with a ``timeout`` to pause.
        - Tables and plans are printed as text, not as a task's ``msg``. Programs should read the results (``docs/awx.md``).
        - Let jobs of the last release end before you start one of this. A node that they left half done is finished.
        - '``site`` upgrades a container toolkit older than 1.19.1. To keep one, pin it in ``container_toolkit_version``.'
        - '``audit`` fails known vulnerabilities, and a held kernel whose security update waits. See ``docs/security.md``.'
        - '``rollback`` now also undoes an ``upgrade`` that finished in the last 7 days. Name the nodes that you
          mean with ``--limit``, or set ``node_migration_rollback_days=0``.'
        - Give ``migrate`` the host's driver version, or the one that you want instead, in ``operator_handoff_driver_version``.
          Put the hosts' module options in the ConfigMap that ``driver.kernelModuleConfig.name`` names. The warning
          ``module_options_lost`` is now the refusal ``feature_lost``.
        - A new Ubuntu node without Secure Boot gets DKMS modules. For prebuilt ones, set ``host_driver_modules=prebuilt``.
        - A kernel hold that an earlier release left after a purge or a migration stays. Lift it with ``apt-mark
          unhold``. The warning ``kernel_still_held`` is gone.
        - To reboot, purge or reload under GPU work outside Kubernetes, set ``node_maintenance_force=true``. To
          purge the driver while any container has a GPU, set ``gpufleet_allow_reboot=true``.
        - Apply ``examples/awx/rbac.yaml`` again. Runs now need DaemonSet ``gpufleet-cdi-hook`` in the operator's
          namespace, and list webhook configurations, Services, Namespaces, and the Helm chart objects of RKE2,
          k3s and k0s. ``migrate`` reads the driver's ConfigMap.
        - Run ``site`` once. It records each node's GPUs and kernel holds, and rewrites ``gpufleet-cdi.service``,
          which restarts nothing.
        - Add ``gpufleet_allow_restart=true`` to a ``handoff`` that changes the chart version, the driver, the registry
          or the tolerations under the operator's driver or toolkit, or the standalone plugin's values while a node
          runs MPS. Without it the run changes nothing and warns. With it the run lasts until the nodes are upgraded.
        - To move to a new chart's default driver, name it in ``operator_handoff_driver_version``.
        - If a node with a read-only ``/usr/local`` runs beside the operator's toolkit, set ``toolkit.installDir``
          in ``operator_handoff_values``.
        - If ``migrate`` has run from the standalone plugin, look in ``kubectl get daemonsets -A`` for a network
          plugin with the node selector ``gpufleet.nvidia/standalone-plugin``, and remove that selector with ``kubectl
          edit``.
        - To migrate a cluster of one node, let DNS, the operator and any pod webhook tolerate ``node.kubernetes.io/unschedulable``
          and ``gpufleet.nvidia/maintenance``.
        - 'If kubectl on the controller needs root, set ``ansible_become: true`` in ``host_vars/localhost.yml``.'
        - 'On GH200, GB200 and GB300 with driver 580 or later, ``site`` asks for one reboot, after which GPU memory
          no longer counts as node memory. To avoid both, add ``NVreg_CoherentGPUMemoryMode: numa`` to ``host_driver_module_options``.'
        - If you or your CI installed the operator's Helm release, ``migrate`` now writes the values and stops,
          as under GitOps. Set ``operator_handoff_output_dir`` and apply them yourself, or set ``operator_handoff_adopt=true``.
        - If your values hold device plugin configs, run ``handoff --check --diff`` first. Your default config and
          its ``deviceListStrategy`` were overridden, and now take effect.
        - In AWX, add credentials for the service accounts ``gpufleet-audit`` and ``gpufleet-site``, and run ``configure.yml``
          again.
        - Grace servers that were skipped as ``tegra`` now get a driver. To go on skipping them, leave them out
          of ``gpufleet_hosts``.
        - '``audit`` now fails when it cannot read the cluster. To check only the hosts, set ``audit_cluster=false``.'
        - Give ``audit`` the MIG, sharing and taint variables that you give ``handoff``. A node that lacks what
          they ask for fails.
        - An ``operator_handoff_verify_image`` of your own needs ``sh``, for the pod that asks for no GPU.
        - '``verify`` now fails a node that has no room for its test pod. On a busy fleet, ``verify --check`` checks
          all but the pod.'
        - After you remove a card, run ``site`` with the new count in ``host_driver_expected_gpus``.
        - An audit's report has ``schema_version`` 2. Let programs that read it accept the status ``not_checked``.
        - '``operator_handoff_verify_command`` given as text is split as a shell does. Put ``sh -c "..."`` around
          one with ``|`` or ``&&``.'
        - Give each of ``operator_handoff_tolerated_taints`` a key, and remove ``tolerationSeconds`` and ``timeAdded``,
          which had no effect. In taints and alert labels, quote a number such as ``"1.10"``.
      major_changes:
        - 'New playbook ``reboot``: a rolling drain and reboot of any hosts.'
        - The next node starts when any node ends, idle nodes first, after one canary. ``gpufleet_max_unavailable``
          takes a percentage, and ``gpufleet_max_failures`` is new.
        - 'A node can wait for its jobs: ``node_maintenance_wait_timeout`` and ``node_maintenance_wait_for``.'
        - One member of etcd goes at a time. Autoscalers are kept off a cordoned node, and kured, NVSentinel and
          the operator are waited for.
      minor_changes:
        - '``audit``, ``verify`` and the check before each uncordon use the same health rules. ``verify`` names
          a fault''s cause, such as a taint or an image that cannot be pulled, and shows a node''s shares.'
        - Plans name versions from and to. Every playbook ends with a table, prints a failure once, and gives one
          command for all pending work. Check mode reports installs and purges as changed.
        - '``nvidia_driver_state`` has ``verify_in_check_mode``. The roles set fact ``nvidia_pci``.'
        - '``host_driver_version`` pins an exact driver version.'
        - A variable that has one of the collection's prefixes and is not one of its own gets a warning with the
          nearest real name.
        - '``ansible-doc -t role`` shows each role''s example play and the shared variables.'
        - Galaxy's importer accepts the tarball, and ``ansible-test sanity`` passes.
        - One table of NVIDIA's security fixes, which ``gpufleet_advisories`` extends, serves ``audit``, ``site``
          and ``migrate``.
        - Before the first cordon, a run tries the test pod and its image, and checks that DNS, the operator, admission
          webhooks and Rancher's agent have another node.
        - '``handoff`` names the nodes on which new values replace driver, toolkit, VFIO, vGPU or MPS pods, and
          waits for ``gpufleet_allow_restart``. It first refuses an image that cannot be pulled and a GPU pod that
          the operator could not evict. Delivery as files warns.'
        - Your Helm values are checked against the nodes as variables are. ``handoff`` refuses those that would
          take GPUs from pods, or that name a plugin config or MIG layout that would not exist.
        - '``verify`` and ``audit`` report a failed or stuck driver upgrade, an outdated driver pod, and a CDI spec
          whose hook is missing.'
        - A newer patch release of a chart is used with a warning. ``operator_handoff_allow_untested_chart`` allows
          a newer line.
        - Network plugins, network cards under ``nvidia.com/``, and the DRA chart with only compute domains no longer
          stop a run. ``gpufleet_ignored_daemonsets`` names other DaemonSets that only look like a GPU allocator.
        - '``audit`` compares each node''s MIG layout, sharing and taints with the inventory, and lists GPU Nodes
          that the inventory lacks.'
        - '``site``, ``verify`` and ``audit`` notice a GPU that did not come back from a boot.'
        - 'Also accepted: ``-`` for ``_`` in a choice, ``v1.17.8``, pull secrets as ``{name: ...}``, a registry
          with a last slash, a list as JSON text, and a list in ``audit_merge_files``.'
        - Hosts, variables and reports have limits (``docs/large-fleets.md``).
        - 'Planning takes time in proportion to the fleet: under 2 s for a migration of 5,000 hosts.'
        - The lab limits its memory, processes, capabilities and devices, and refuses to start where it cannot.
      security_fixes:
        - The collection's hold on Ubuntu's kernel is lifted when the prebuilt modules go.
        - On ansible-core 2.16 to 2.18, text from a node, such as a process's name, could be evaluated as a template
          on the controller. It stays text.
        - Diffs, logs and reports hide ``env`` values, URL queries and containerd's registry headers, whatever their
          names.
        - '``-v`` and AWX''s job events no longer hold the contents of the files for Git.'
        - Files for Git refuse more kinds of secret, such as ``GITHUB_PAT`` or a signed URL, and accept a key's
          path, a ``mailto:`` address and an SSH URL.
        - The AWX example runs ``audit`` with a read-only account. Only migrations may start pods in the operator's
          namespace.
        - A refused variable is no longer shown with its secrets in the output, the results or an audit's report.
      bugfixes:
        - With Ubuntu's prebuilt modules, ``upgrade`` changes the toolkit alone where the new driver needs a new kernel, and
          never removes the only module. HWE metapackages are upgraded and rolled back.
        - A change of branch on Ubuntu no longer loses the user of ``nvidia-persistenced``, and ``site`` restores a lost one.
        - '``upgrade`` and ``migrate`` install ``dpkg-repack`` where they need it. ``upgrade`` removes the old firmware package.'
        - '``site`` and ``handoff`` refuse a disruption budget that can never be met, check their lock before each
          step, outlast an outage of the API server, and download packages before the drain.'
        - A failed purge with apt reports ``package_install_failed``. An unknown system is no longer taken to have
          apt.
        - Nodes that keep their own toolkit go on starting GPU pods during and after ``migrate`` and ``rollback``.
          DaemonSet ``gpufleet-cdi-hook`` gives them the hook that the operator's device plugin names, and ``migrate``
          tests one of them before the first drain.
        - '``rollback`` works from a failed or stuck upgrade of the operator''s driver, and lifts the operator''s
          cordon.'
        - '``migrate`` refuses a node whose driver pod could not get its packages or would wait for a network driver,
          and one with a corrupted infoROM.'
        - '``migrate`` checks the operator''s installed values, applies your ``gds``, ``gdrcopy`` and ``hostPaths.driverInstallDir``,
          and names the values that it does not apply.'
        - '``migrate`` patches only DaemonSets that run NVIDIA''s own plugin. It needs ``gpufleet_allow_restart``
          where that restarts MPS.'
        - A resumed run no longer reboots the machine that Ansible runs on.
        - A drain waits for a disruption budget that a controller owns, as Rook's are, and stops at a GPU pod that
          tolerates the cordon and returns.
        - A value without effect is a warning, and a copy of the chart's own ``values.yaml`` is accepted.
        - A taint that your values tolerate is no longer a warning.
        - With no driver version named, the operator's driver keeps its version.
        - '``handoff`` keeps the sandbox workloads and MIG layouts of nodes outside the run. A node''s workload
          is read as the operator reads it, and a fleet of only VM hosts may turn off the device plugin.'
        - A release from a ``HelmChart`` of RKE2 or k3s, a ``Chart`` of k0s or Rancher's Fleet is treated as GitOps.
        - A ClusterPolicy field that was patched by hand, on which Helm 4 would fail, is refused before any change.
        - Test pods run under quotas, beside service meshes, on older GeForce drivers and under DRA on Kubernetes
          1.32. They never preempt a pod, and ``images.txt`` lists their image.
        - '``handoff`` keeps the operator''s toolkit off a node whose containerd would not start with it. When it
          first turns a driver or toolkit on, it labels Nodes that it has not read ``nvidia.com/gpu.deploy.operands=false``.'
        - '``handoff`` refuses a RuntimeClass ``nvidia`` that names another handler. ``audit`` and ``verify`` quote
          the cluster''s reason for refusing the stack''s pods, and ``audit`` names what a departed operator has
          left.'
        - In NRI mode no runtime handler is asked for.
        - A failed ``kubectl api-resources`` counts as an outage, not as a cluster without a ClusterPolicy.
        - kubectl and helm are no longer affected by the nodes' ``ansible_become``, a ``kuberc`` file, or a folder
          named like the chart.
        - Under the toolkit's strict device setting, the standalone plugin gets ``SYS_ADMIN``, without which it
          saw no GPU.
        - A drained node with no room for its test pod waits, and then fails. It no longer ends as migrated or upgraded.
          A node whose DaemonSets take every GPU is refused before the cordon.
        - A refused ``audit`` or ``audit_merge`` writes a report that says so, and keeps the last one as ``report.previous.json``.
        - '``audit_merge`` keeps hosts of the same name from different sites, counts no slice twice, and leaves
          out its own output.'
        - An ``audit_query`` or ``node_migration_query`` that names an impossible field or value is refused.
        - '``audit`` writes its report also when one host''s task crashed.'
        - Healthy H100 and later nodes with NVSwitches are no longer ``fabric_down``. A GPU that has not joined
          a fabric outside its node now is.
        - A slow ``nvidia-smi`` is no longer a hardware fault. Persistence mode is turned on before the check, and
          while it is off ``host_driver_probe_timeout`` counts for each GPU. ``nvidia_driver_state`` has the option
          ``persistence``.
        - A lost GPU that ``nvidia-smi`` names only by its index is ``gpu_lost``.
        - GPUs in MIG mode with no instance no longer fail a run or ``gpufleet-cdi.service``.
        - A CDI spec is generated again after a change of toolkit or MIG layout, and if a GPU, device or hook in
          it is wrong.
        - Grace servers are no longer taken for Jetsons, and their GPU memory is set up.
        - HGX B200 gets the kernel's InfiniBand modules, and DKMS gets the compiler that built the kernel.
        - '``upgrade`` keeps a driver from NVIDIA''s ``cuda-drivers`` packages within its branch.'
        - Under Secure Boot, the refusal first names the distribution's signed modules.
        - A node is not rebooted while ``modprobe.d`` or the kernel's command line keeps the module from loading.
        - A line in the toolkit's ``config.toml`` that stops pods, and a full ``/boot``, ``/var`` or ``/usr``, are
          findings.
        - apt's pins count, every package command waits for dpkg's lock, and a failed command or package script
          is quoted.
        - A vGPU guest is refused before an ordinary driver is installed. ``nvidia_pci_facts`` returns ``subsystem_id``.
        - Taints, alert labels and ``operator_handoff_verify_command`` are read as Kubernetes and a shell read them.
          An empty taint value no longer becomes ``None``, so the next ``handoff`` corrects such a taint.
        - Two runs that edit one containerd config or RKE2 environment file at once both succeed, and lose no edit.
        - A killed run leaves no temporary file, and a restored config no backup, in a directory that the runtime
          loads.
        - A full temporary directory is ``temporary_directory_full``. It was taken for a broken config or cluster.
        - '``audit_merge`` names the file and the field of a damaged report.'
        - '``report.json`` and ``report.html`` are replaced together, and keep their modes and symbolic links.'
        - The page fits a narrow screen, and ``version_drift`` counts nodes where there are more than three.
        - Letters outside ASCII are written to ``values.yaml`` as they are.
    release_date: '2026-12-31'
  3.0.0:
    changes:
      breaking_changes:
        - An audit's report has ``schema_version`` 3, with the new layer ``hardware``. ``gpu_lost`` and ``inforom_corrupted``
          are now in that layer, so update programs and any ``audit_query`` that look for them under ``driver``.
        - With ``files`` delivery, ``handoff`` now labels and drains nodes and closes the hosts' toolkits, once the
          values are applied. For the files alone, run ``render``, or give ``handoff`` a read-only account.
        - A MIG config now holds only the fleet's cards, and alerts add values for the exporter's ServiceMonitor.
          Run ``handoff`` once on all GPU hosts.
        - If Flux applies your ``objects.yaml``, annotate the namespace and the NVIDIADriver objects as ``docs/gitops.md``
          says before you set ``operator_handoff_gitops_path``.
        - Apply ``examples/awx/rbac.yaml`` again. Playbook ``patch`` needs the right to patch DaemonSet ``kured``.
        - '``upgrade`` now also drains nodes with the operator''s driver, if ``operator_handoff_driver_version`` names
          another version than they run. To upgrade only the hosts'' own drivers, leave those nodes out with ``--limit``.'
        - '``verify`` and ``audit`` now fail a node whose GPU has a hardware fault. Run ``audit``
          to find such nodes, and then ``repair``.'
      major_changes:
        - New playbook ``patch`` updates the OS, the kernel and the driver together, and restores the old kernel and
          driver if a node fails.
        - New playbook ``repair`` saves a failing GPU's evidence, and then resets it, reboots the node or puts it
          in quarantine.
        - New playbook ``retire`` removes what the collection put on a node.
        - New playbook ``render`` writes the files for Git with no SSH, cluster or root, from ``gpufleet_declared``
          or a saved audit.
        - '``upgrade`` changes the operator''s driver with a canary and a test pod, and puts the old version back
          after a failure.'
        - New module ``nvidia_gpu_health`` gives each GPU an action, from nvidia-smi and the kernel log or from saved
          files.
        - '``audit`` checks the hardware, and warns with ``hardware_drift`` where like nodes differ.'
        - '``verify`` has the levels ``diagnostics`` and ``bandwidth``, in ``operator_handoff_verify_level``.'
      minor_changes:
        - A new hardware fault keeps a node cordoned in any rollout. One that it had before is a warning.
        - '``host_driver_peermem`` loads ``nvidia-peermem``, now and at boot.'
        - '``audit_previous_report`` shows new, fixed and standing faults, each with the date on which it was first
          seen.'
        - '``audit`` writes ``report.csv``, and Prometheus metrics to ``audit_metrics_file``. ``audit_cluster_name``
          names the cluster in a report.'
        - '``audit`` warns of a host that differs from ``gpufleet_declared``.'
        - New alerts ``NvidiaGpuFatalXid``, ``NvidiaGpuMissing``, ``NvidiaGpuExporterDown`` and ``NvidiaGpuNodeUnmonitored``,
          and a Grafana dashboard.
        - '``NvidiaDevicePluginUnavailable`` is a warning for each node, after 30 minutes.'
        - '``NvidiaGpuMemoryNearlyFull`` has the severity ``info``, and fires only for an idle GPU.'
        - Argo CD's project, namespace and destination, and Flux's source and secret, are variables. With ``operator_handoff_gitops_path``
          the controller applies every object.
        - The files for Git are the AWX artifact ``gpufleet_files_json``. Values with ``env`` entries or URL queries
          need ``operator_handoff_publish_env``.
        - '``operator_handoff_admission_action=warn`` makes the admission policy only warn. The plan lists the running
          pods that it would deny.'
        - The AWX example has forks, schedules, workflows with approvals, a job that commits the files, and an image
          that builds from mirrors.
      bugfixes:
        - Alerts turn on the exporter's ServiceMonitor, without which they had no data on charts before 26.7.
        - '``NvidiaGpuUncorrectableErrors`` stays on while the fault does.'
        - With ``files`` delivery, a node gets its MIG layout once the values are applied.
        - A node that is down no longer blocks files that would be the same without it.
    release_date: '2026-12-31'
  3.1.0:
    changes:
      minor_changes:
        - Every playbook reads its nodes faster.
        - '``repair`` now also repairs a node that ``patch``, ``migrate`` or ``upgrade`` keeps cordoned for a new hardware
          fault, and names the playbook that finishes it.'
        - Under GitOps, ``upgrade`` and ``migrate`` publish their values as the artifact ``gpufleet_files_json``.
        - The AWX example has a workflow that upgrades the operator's driver through Helm.
      bugfixes:
        - A GPU that the driver cannot start or does not list, and a fabric that has failed or has less bandwidth,
          are hardware findings.
        - An NVLink that is neither up nor down no longer counts as down.
        - '``nvidia_gpu_health`` no longer takes an error in place of the kernel log or of a verdict for healthy.'
        - '``nvidia_gpu_health`` reads logs with the newest line first, in the journal''s JSON or followed by ``/proc/version``,
          and XML that is on one line or that a lost GPU cut short.'
        - '``repair`` saves the evidence of nodes that it refuses, and does not count a reboot that a killed run never
          began.'
        - '``repair`` takes a standalone device plugin off the node for a reset, or reboots where it cannot.'
        - '``patch`` no longer calls a node up to date while an update waits.'
        - One node without the operator's driver pod no longer stops ``patch`` on the others.
        - '``patch``, ``repair`` and the upgrade of the operator''s driver refuse a drain that would stop a webhook which
          their test pod needs.'
        - '``retire`` does not reboot a node into a kernel without the module of a driver that stays, or into one that
          failed in ``patch``.'
        - Under GitOps, ``handoff`` removes a dropped taint before its toleration leaves the values, also one that
          ``nodes.sh`` of this release added.
        - '``render`` refuses hosts that are only a part of the saved report''s GPU Nodes, and declarations that no
          node could match.'
        - '``audit_merge`` uses ``audit_cluster_name``, and does not compare with another cluster''s report.'
        - '``NvidiaGpuFatalXid`` stays on across a restart of the exporter.'
        - The AWX job that commits the files finds ``operator_handoff_gitops_path`` in a group's variables.
    release_date: '2026-12-31'
  3.1.1:
    changes:
      bugfixes:
        - '``patch``, ``repair``, ``retire`` and the upgrade of the operator''s driver no longer work on a node outside
          ``node_migration_query`` because another playbook has left it cordoned.'
        - '``retire`` does not reboot a node that keeps its driver''s system extension into an OS version without its image.'
        - For an operator chart that is newer than the tested ones, ``render`` and ``files`` delivery read the tags
          for ``images.txt`` with helm. Where they cannot, it leaves those images out, instead of listing an older chart's.
    release_date: '2026-12-31'
  3.1.2:
    changes:
      bugfixes:
        - On an HGX node that keeps its driver, ``retire`` leaves Fabric Manager and the kernel modules that reach the
          NVSwitches.
        - After a killed run, ``retire`` does not reboot a node into a kernel that lacks the module of a driver that stays.
        - A ``retire`` that needs no reboot no longer gets one because it was killed.
        - '``retire`` no longer refuses with ``reboot_unsafe`` for the sake of a driver whose cards have been taken out, or
          of libraries whose module a killed run has purged.'
    release_date: '2026-12-31'
