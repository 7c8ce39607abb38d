---
- name: Keep automatic updates off, and install the packages
  gpufleet.nvidia.private_step:
    node: install

- name: Check that the new kernel has its modules, and choose it for one boot
  gpufleet.nvidia.private_step:
    node: prove_kernel
  register: __node_patch_step
