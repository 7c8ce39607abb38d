---
DOCUMENTATION:
  name: _too_many
  short_description: Whether a play has more hosts than the limit
  version_added: 1.0.0
  author: The gpufleet.nvidia maintainers (!UNKNOWN)
  description:
    - Private to the collection's playbooks. It may change or go in any release.
  options:
    _input:
      description: The number of hosts.
      type: int
      required: true
RETURN:
  _value:
    description: If so, its first task runs once, to refuse them all.
    type: bool
