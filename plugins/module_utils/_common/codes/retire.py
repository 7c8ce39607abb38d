"""Findings of `retire`."""

from __future__ import annotations

from ..findings import Code

HOSTS_NOT_CHOSEN = Code("hosts_not_chosen", "error", "`retire` is run without `--limit` or `gpufleet_hosts`.")
LEFT_IN_PLACE = Code("left_in_place", "warning", "Something stays that is not known to be ours, or that others need.")
OPERATOR_TAKES_OVER = Code("operator_takes_over", "warning", "The operator will put its own driver on a retired node.")
