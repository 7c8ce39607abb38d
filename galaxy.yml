---
namespace: gpufleet
name: nvidia
version: 3.1.2
readme: README.md
authors:
  - The gpufleet.nvidia maintainers
description: Take NVIDIA GPU machines from bare OS to running Kubernetes pods.
license:
  - GPL-3.0-or-later
tags: [linux, infrastructure, nvidia, gpu, kubernetes, containerd]
# Galaxy requires this key. The project has no public home yet.
repository: https://example.org/gpufleet/nvidia
dependencies: {}
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - dist
  - molecule
  - pyproject.toml
  - requirements
  - tests
  - tools
