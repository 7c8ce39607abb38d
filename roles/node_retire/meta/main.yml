---
galaxy_info:
  author: The gpufleet.nvidia maintainers
  description: Take what the collection has put on a node off it again
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [all]
    - name: Ubuntu
      versions: [all]
