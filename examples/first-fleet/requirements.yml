---
collections:
  # `make dist` builds this file in a clone. From Git instead:
  #   {name: THE_CLONE_URL, type: git, version: A_COMMIT}
  - name: gpufleet-nvidia-3.1.2.tar.gz
    type: file
