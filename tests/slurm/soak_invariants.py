"""What must hold at every moment of a soak. What must hold in the end is a Wait."""

from typing import NamedTuple

from soak_drain_log import has_place, is_confirmed, is_ours, is_resetting

NO_FAULT_MISSED = "no fault missed"
NO_HEALTHY_NODE_DRAINED = "no healthy node drained"
NOTHING_DOUBLED = "no action doubled"
BUDGET_HELD = "the budget held"
ADMIN_UNTOUCHED = "an administrator's drain untouched"
BLINDNESS_REPORTED = "an unreadable source is reported"
STATE_KEPT = "a restart loses no state"
NO_LEAK = "no leak of memory or descriptors"
HARNESS = "the soak's own setup"

ADMINS_REASON = "new cables"
PLACES = 1  # the budget is never more than half of the pool, which has three nodes
REPAIR_SLOTS = 1


class Wait(NamedTuple):
    invariant: str
    what: str
    condition: object


def require(invariant, holds, otherwise):
    assert holds, f"broken: {invariant}: {otherwise}"


def check_change(drain_log, node, was, reason):
    """Checks one change to a node's drain against the node's true state at that time."""
    name, case = node.name, node.case
    if was == ADMINS_REASON:
        require(
            ADMIN_UNTOUCHED, not (case and case.is_admins), f"{name}'s reason became {reason!r}"
        )
    if is_ours(reason):
        require(
            NO_HEALTHY_NODE_DRAINED,
            node.stage != "healthy",
            f"{name} was drained while it was healthy",
        )
    if is_confirmed(was) and not is_confirmed(reason):
        require(NO_FAULT_MISSED, node.stage == "fixed", f"{name} lost its mark while it was faulty")
    if is_confirmed(reason) and not is_confirmed(was):
        node.removals += 1
        require(NOTHING_DOUBLED, node.removals == 1, f"{name} was taken out twice for one fault")
    if is_confirmed(reason) and not case.fault.certain:
        require(BUDGET_HELD, has_place(reason), f"{name} is drained without a place in the budget")

    placed, resetting = drain_log.having(has_place), drain_log.having(is_resetting)
    require(BUDGET_HELD, len(placed) <= PLACES, f"{placed} all have a place")
    require(BUDGET_HELD, len(resetting) <= REPAIR_SLOTS, f"{resetting} are all being reset")


def check_resets(node):
    due = 1 if node.case and node.case.fix == "reset" else 0
    require(NOTHING_DOUBLED, node.resets <= due, f"{node.name} had {node.resets} resets")
