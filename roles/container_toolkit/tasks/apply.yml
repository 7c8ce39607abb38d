---
- name: Install and hold
  gpufleet.nvidia.private_packages:
    operation: install
    arguments: "{{ __container_toolkit_steps }}"
  when: __container_toolkit_steps | intersect(['configure', 'install', 'hold']) | length > 0

- name: Have every boot write the CDI spec
  when: "'cdi_unit' in __container_toolkit_steps"
  block:
    - name: Write the unit that renews the CDI spec at boot
      ansible.builtin.copy:
        dest: "{{ __container_toolkit_steps.cdi_unit.path }}"
        content: "{{ __container_toolkit_steps.cdi_unit.content }}"
        mode: "0644"

    # `systemctl enable` would reload systemd, which can cut GPU containers off, and the unit matters only at boot.
    - name: Enable that unit
      ansible.builtin.file:
        src: "{{ __container_toolkit_steps.cdi_unit.path }}"
        dest: "{{ __container_toolkit_steps.cdi_unit.link }}"
        state: link
        force: true
        follow: false

- name: Generate the CDI spec
  gpufleet.nvidia.private_driver:
    operation: generate_cdi
    arguments:
      specs: "{{ __container_toolkit_steps.cdi }}"
      # A driver that was only just loaded may show GPUs in MIG mode with no instance. The next round reports that.
      may_be_empty: true
  when: "'cdi' in __container_toolkit_steps"

- name: Lead the operator's CDI hook to the host's toolkit
  when: "'cdi_hook' in __container_toolkit_steps"
  block:
    - name: Create the directory of the operator's CDI hook
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        mode: "0755"
      loop: "{{ __container_toolkit_steps.cdi_hook.directories | default([]) }}"

    - name: Lead that hook to the host's toolkit
      ansible.builtin.copy:
        dest: "{{ item }}"
        content: "{{ __container_toolkit_steps.cdi_hook.content }}"
        mode: "0755"
      loop: "{{ __container_toolkit_steps.cdi_hook.paths | default([]) }}"

- name: Keep the files that the running runtime started from
  gpufleet.nvidia.private_runtime:
    operation: snapshot
    arguments: "{{ __container_toolkit_steps.snapshot }}"
  when: "'snapshot' in __container_toolkit_steps"

- name: Note the runtime's files as they are, so that retire can put them back
  gpufleet.nvidia.private_packages:
    operation: begin_change
    arguments:
      paths: "{{ [__container_toolkit_steps.handler.path] if 'handler' in __container_toolkit_steps else [] }}"
  when: __container_toolkit_steps | intersect(['handler', 'low_level_runtime', 'rke2_path']) | length > 0

- name: Add the handler to containerd's config
  gpufleet.nvidia.containerd_runtime_config:
    path: "{{ __container_toolkit_steps.handler.path }}"
    containerd: "{{ __container_toolkit_steps.handler.containerd }}"
    set_as_default: "{{ __container_toolkit_steps.handler.set_as_default | default(omit) }}"
    enable_cri: "{{ __container_toolkit_steps.handler.enable_cri }}"
    template_of: "{{ __container_toolkit_steps.handler.template_of | default(omit) }}"
  when: "'handler' in __container_toolkit_steps"

- name: Tell NVIDIA's runtime where CRI-O keeps crun or runc
  gpufleet.nvidia.private_command:
    argv: [nvidia-ctk, config, --in-place, --set, "{{ __container_toolkit_steps.low_level_runtime }}"]
  when: "'low_level_runtime' in __container_toolkit_steps"

- name: Write the handler's drop-in, and take it back if the CRI stays down
  gpufleet.nvidia.private_runtime:
    operation: drop_in
    arguments: "{{ __container_toolkit_steps.drop_in }}"
  when: "'drop_in' in __container_toolkit_steps"

- name: Set RKE2's PATH
  gpufleet.nvidia.rke2_env_path:
    service: "{{ item }}"
  loop: "{{ __container_toolkit_steps.rke2_path | default([]) }}"

- name: Note what has changed in them
  gpufleet.nvidia.private_packages:
    operation: end_change
  when: __container_toolkit_steps | intersect(['handler', 'low_level_runtime', 'rke2_path']) | length > 0

- name: Restart the runtime, and go back to the old files if its CRI stays down
  gpufleet.nvidia.private_runtime:
    operation: restart
    arguments: "{{ __container_toolkit_steps.restart }}"
  when: "'restart' in __container_toolkit_steps"
