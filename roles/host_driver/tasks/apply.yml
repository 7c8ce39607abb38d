---
- name: Find the cards
  gpufleet.nvidia.nvidia_pci_facts:

- name: Create the directories of the module settings
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: "{{ __host_driver_steps.files.directories | default([]) }}"

- name: Write the module settings
  ansible.builtin.copy:
    dest: "{{ item.path }}"
    content: "{{ item.content }}"
    mode: "0644"
  loop: "{{ __host_driver_steps.files.write | default([]) }}"
  loop_control:
    label: "{{ item.path }}"

- name: Remove the module settings that are no longer wanted
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ __host_driver_steps.files.remove | default([]) }}"

- name: Rebuild the initramfs
  gpufleet.nvidia.private_command:
    argv: "{{ __host_driver_steps.initramfs }}"
  when: "'initramfs' in __host_driver_steps"

- name: Have the GPUs' memory come online as movable
  gpufleet.nvidia.private_command:
    argv: [sh, -c, 'echo "$1" >"$0"', "{{ __host_driver_steps.onlining.path }}", "{{ __host_driver_steps.onlining.value }}"]
  when: "'onlining' in __host_driver_steps"

- name: Install and hold
  gpufleet.nvidia.private_packages:
    operation: install
    arguments: "{{ __host_driver_steps }}"
  when: __host_driver_steps | intersect(['unhold', 'note_holds', 'configure', 'install', 'build', 'hold', 'hold_kernel']) | length > 0

- name: Load the modules that reach the NVSwitches
  gpufleet.nvidia.private_command:
    argv: "{{ __host_driver_steps.bridge }}"
  when: "'bridge' in __host_driver_steps"

- name: Load the modules and check that the driver works
  gpufleet.nvidia.nvidia_driver_state:
    state: loaded
    persistence: "{{ __host_driver_steps.load.persistence }}"
    timeout: "{{ __host_driver_steps.load.timeout }}"
    verify_in_check_mode: false
  when: "'load' in __host_driver_steps"

- name: Enable persistence
  gpufleet.nvidia.private_driver:
    operation: persistence
    arguments: "{{ __host_driver_steps.persistence }}"
  when: "'persistence' in __host_driver_steps"

- name: Load nvidia-peermem, now and at boot
  gpufleet.nvidia.private_driver:
    operation: load_peermem
    arguments: "{{ __host_driver_steps.peermem }}"
  when: "'peermem' in __host_driver_steps"

- name: Unload the idle modules
  gpufleet.nvidia.nvidia_driver_state:
    state: unloaded
  when: "'purge' in __host_driver_steps and __host_driver_steps.purge.unload"

- name: Purge the driver, its settings and the CDI specs
  gpufleet.nvidia.private_packages:
    operation: purge
    arguments: "{{ __host_driver_steps.purge }}"
  when: "'purge' in __host_driver_steps"
