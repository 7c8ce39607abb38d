"""The health rules, in the order in which their findings are named."""

from __future__ import annotations

from . import allocator, driver, hardware, runtime, scheduling
from .rule import ALLOCATOR, DRIVER, HARDWARE, RUNTIME, SCHEDULING, Effect, Fix, Rule

DOWN, UNFIT, SUSPECT, SERVES = Effect.DOWN, Effect.UNFIT, Effect.SUSPECT, Effect.SERVES

RULES = [
    Rule(HARDWARE, hardware.faults, SERVES),
    Rule(HARDWARE, hardware.unread_log, SERVES),
    Rule(DRIVER, driver.unfinished_migration, Effect.IN_ROLLOUT),
    Rule(DRIVER, driver.lost_gpus, DOWN, always=True),
    Rule(DRIVER, driver.leftovers, SERVES),
    # An upgrade that has not ended is the cause of whatever else is missing.
    Rule(DRIVER, driver.upgrade_not_done, UNFIT, driver.fix_of_upgrade),
    Rule(DRIVER, driver.upgrade_under_way, UNFIT, driver.fix_of_upgrade, warning_fails=True),
    Rule(DRIVER, driver.refused_by_site, SUSPECT),
    Rule(DRIVER, driver.not_working, DOWN, driver.fix_of_owner, needs=DRIVER),
    Rule(DRIVER, driver.too_old_for_cuda, UNFIT, needs=DRIVER),
    Rule(DRIVER, driver.at_next_boot, SERVES),
    Rule(DRIVER, driver.without_containers, SUSPECT, always=True),
    Rule(DRIVER, driver.stale_upgrade_state, SERVES),
    Rule(DRIVER, driver.ignored_pin, SERVES),
    Rule(DRIVER, driver.unpatched, SERVES, always=True),
    Rule(DRIVER, driver.unlike_declaration, SERVES, always=True),
    Rule(RUNTIME, runtime.leftovers, SUSPECT),
    Rule(RUNTIME, runtime.down, DOWN, Fix.ON_HOST),
    Rule(RUNTIME, runtime.unreachable, SUSPECT),
    Rule(RUNTIME, runtime.hosts_handler, DOWN),
    # The operator's toolkit waits for the driver, and a bare node has one fault, not two.
    Rule(RUNTIME, runtime.awaited_handler, DOWN, runtime.fix_of_owner, needs=RUNTIME),
    Rule(RUNTIME, runtime.handler_at_next_start, SERVES),
    Rule(RUNTIME, runtime.extensions_spec, DOWN, needs=DRIVER),
    Rule(RUNTIME, runtime.missing_hook, DOWN, runtime.fix_of_owner, needs=DRIVER),
    Rule(RUNTIME, runtime.cdi_off, DOWN),
    Rule(RUNTIME, runtime.class_names_other_handler, DOWN, runtime.fix_of_owner),
    Rule(RUNTIME, runtime.stale_specs, SUSPECT, needs=DRIVER),
    Rule(RUNTIME, runtime.config_at_next_start, SERVES),
    Rule(RUNTIME, runtime.found_by_site, SUSPECT),
    Rule(RUNTIME, runtime.unpatched, SERVES, always=True),
    Rule(RUNTIME, runtime.open_to_all_pods, SERVES, always=True),
    Rule(ALLOCATOR, allocator.doubled, SUSPECT),
    Rule(ALLOCATOR, allocator.mig_stops_pods, DOWN, Fix.ON_HOST, needs=RUNTIME),
    Rule(ALLOCATOR, allocator.gpus_not_offered, DOWN, Fix.BY_CLUSTER, needs=ALLOCATOR),
    Rule(ALLOCATOR, allocator.mig_fault, SUSPECT, needs=ALLOCATOR),
    Rule(ALLOCATOR, allocator.operator_at_work, SUSPECT, needs=ALLOCATOR, unless_named=True),
    Rule(ALLOCATOR, allocator.stops_next_pod, SERVES, unless_named=True),
    Rule(ALLOCATOR, allocator.doubled_nfd, SERVES),
    Rule(ALLOCATOR, allocator.mig_layout_differs, SERVES, needs=DRIVER),
    Rule(ALLOCATOR, allocator.sharing_differs, SERVES),
    Rule(ALLOCATOR, allocator.unpatched, SERVES, always=True),
    Rule(SCHEDULING, scheduling.without_node, DOWN, warning_fails=True),
    Rule(SCHEDULING, scheduling.not_ready, DOWN, Fix.BY_CLUSTER),
    Rule(SCHEDULING, scheduling.cordoned, SERVES),
    Rule(SCHEDULING, scheduling.pods_without_claim, SERVES),
    Rule(SCHEDULING, scheduling.pods_without_class, SERVES),
    Rule(SCHEDULING, scheduling.pods_with_small_shm, SERVES),
    Rule(SCHEDULING, scheduling.taints_differ, SERVES),
]
