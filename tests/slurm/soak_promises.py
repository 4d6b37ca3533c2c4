"""The promises that must hold at every moment. Those of the kind "in the end" are Waits."""

from typing import NamedTuple

from soak_ledger import has_place, is_confirmed, is_ours, is_resetting

NO_FAULT_MISSED = "no fault missed"
NONE_LEFT_OUT = "no healthy node left out"
NOTHING_DOUBLED = "no action doubled"
BUDGET_HELD = "the budget held"
ADMIN_UNTOUCHED = "an administrator's drain untouched"
NEVER_BLIND = "never blind in silence"
REMEMBERS = "a restart forgets nothing"
FLAT = "memory and descriptors flat"
RIG = "the soak's own rig"

ADMINS_REASON = "new cables"
PLACES = 1  # never over half of a pool of three
REPAIR_TURNS = 1


class Wait(NamedTuple):
    promise: str
    what: str
    condition: object


def keep(promise, holds, otherwise):
    assert holds, f"broken: {promise}: {otherwise}"


def check_change(ledger, patient, was, reason):
    """One change to a node's drain, against what was true of the node at the time."""
    name, case = patient.name, patient.case
    if was == ADMINS_REASON:
        keep(ADMIN_UNTOUCHED, not (case and case.is_admins), f"{name}'s reason became {reason!r}")
    if is_ours(reason):
        keep(NONE_LEFT_OUT, patient.stage != "well", f"{name} was drained while it was well")
    if is_confirmed(was) and not is_confirmed(reason):
        keep(NO_FAULT_MISSED, patient.stage == "cured", f"{name} lost its mark while it was ill")
    if is_confirmed(reason) and not is_confirmed(was):
        patient.removals += 1
        keep(NOTHING_DOUBLED, patient.removals == 1, f"{name} was taken out twice for one fault")
    if is_confirmed(reason) and not case.ailment.certain:
        keep(BUDGET_HELD, has_place(reason), f"{name} is out without a place")

    placed, resetting = ledger.having(has_place), ledger.having(is_resetting)
    keep(BUDGET_HELD, len(placed) <= PLACES, f"{placed} all have a place")
    keep(BUDGET_HELD, len(resetting) <= REPAIR_TURNS, f"{resetting} are all being reset")


def check_resets(patient):
    due = 1 if patient.case and patient.case.cure == "reset" else 0
    keep(NOTHING_DOUBLED, patient.resets <= due, f"{patient.name} had {patient.resets} resets")
