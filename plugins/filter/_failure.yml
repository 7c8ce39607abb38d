---
DOCUMENTATION:
  name: _failure
  short_description: What the task that led to a rescue said, as text
  version_added: 1.0.0
  author: The gpufleet.nvidia maintainers (!UNKNOWN)
  description:
    - Private to the collection's roles. It may change or go in any release.
  positional: hostvars
  options:
    _input:
      description: The inventory name of the host that failed.
      type: str
      required: true
    hostvars:
      description: Ansible's C(hostvars).
      type: dict
      required: true
RETURN:
  _value:
    description: Its C(msg), C(findings), C(stdout) and C(stderr).
    type: dict
