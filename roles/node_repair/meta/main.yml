---
galaxy_info:
  author: The gpufleet.nvidia maintainers
  description: Repair nodes whose GPUs have failed, or put them in quarantine
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
