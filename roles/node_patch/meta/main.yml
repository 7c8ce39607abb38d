---
galaxy_info:
  author: The gpufleet.nvidia maintainers
  description: Update the system, the kernel and the driver of live nodes together
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
