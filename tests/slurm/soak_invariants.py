"""The promises that must hold at every moment. Those of the kind "in the end" are Waits."""

from typing import NamedTuple

from soak_drain_log import has_place, is_confirmed, is_ours, is_resetting

NO_FAULT_MISSED = "no fault missed"
NO_HEALTHY_NODE_DRAINED = "no healthy node left out"
NOTHING_DOUBLED = "no action doubled"
BUDGET_HELD = "the budget held"
ADMIN_UNTOUCHED = "an administrator's drain untouched"
BLINDNESS_REPORTED = "never blind in silence"
STATE_KEPT = "a restart forgets nothing"
NO_LEAK = "memory and descriptors flat"
HARNESS = "the soak's own rig"

ADMINS_REASON = "new cables"
PLACES = 1  # never over half of a pool of three
REPAIR_SLOTS = 1


class Wait(NamedTuple):
    invariant: str
    what: str
    condition: object


def require(invariant, holds, otherwise):
    assert holds, f"broken: {invariant}: {otherwise}"


def check_change(drain_log, node, was, reason):
    """One change to a node's drain, against what was true of the node at the time."""
    name, case = node.name, node.case
    if was == ADMINS_REASON:
        require(
            ADMIN_UNTOUCHED, not (case and case.is_admins), f"{name}'s reason became {reason!r}"
        )
    if is_ours(reason):
        require(
            NO_HEALTHY_NODE_DRAINED, node.stage != "well", f"{name} was drained while it was well"
        )
    if is_confirmed(was) and not is_confirmed(reason):
        require(NO_FAULT_MISSED, node.stage == "cured", f"{name} lost its mark while it was ill")
    if is_confirmed(reason) and not is_confirmed(was):
        node.removals += 1
        require(NOTHING_DOUBLED, node.removals == 1, f"{name} was taken out twice for one fault")
    if is_confirmed(reason) and not case.fault.certain:
        require(BUDGET_HELD, has_place(reason), f"{name} is out without a place")

    placed, resetting = drain_log.having(has_place), drain_log.having(is_resetting)
    require(BUDGET_HELD, len(placed) <= PLACES, f"{placed} all have a place")
    require(BUDGET_HELD, len(resetting) <= REPAIR_SLOTS, f"{resetting} are all being reset")


def check_resets(node):
    due = 1 if node.case and node.case.fix == "reset" else 0
    require(NOTHING_DOUBLED, node.resets <= due, f"{node.name} had {node.resets} resets")
