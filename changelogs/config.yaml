---
changes_file: changelog.yaml
changes_format: combined
sections:
  - [breaking_changes, Upgrade steps]
  - [removed_features, Removed features]
  - [deprecated_features, Deprecated features]
  - [major_changes, Major changes]
  - [minor_changes, Minor changes]
  - [security_fixes, Security fixes]
  - [bugfixes, Bug fixes]
  - [known_issues, Known issues]
title: gpufleet.nvidia
