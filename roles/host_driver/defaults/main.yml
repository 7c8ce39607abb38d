---
host_driver_state: present
host_driver_branch: null
host_driver_version: null
host_driver_flavour: auto
host_driver_modules: auto
host_driver_packages: []
host_driver_module_options: {}
host_driver_hold: true
host_driver_persistence: true
host_driver_source: auto
host_driver_manage_repository: true
host_driver_repository_url: https://developer.download.nvidia.com/compute/cuda/repos
host_driver_repository_key_url: null
host_driver_signing_key: null
host_driver_signing_certificate: null
host_driver_expected_gpus: null
host_driver_probe_timeout: 30
