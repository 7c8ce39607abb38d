---
galaxy_info:
  author: The gpufleet.nvidia maintainers
  description: Private to the collection - take nodes out of service, and bring them back
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
