---
DOCUMENTATION:
  name: _hosts
  short_description: The hosts of the next play
  version_added: 1.0.0
  author: The gpufleet.nvidia maintainers (!UNKNOWN)
  description:
    - Private to the collection's playbooks. It may change or go in any release.
  options:
    _input:
      description: V(working) for those with work to do, or V(queued) for those that wait for a slot.
      type: str
      required: true
RETURN:
  _value:
    description: Their names, in order.
    type: list
