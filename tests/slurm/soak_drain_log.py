"""Every change to a node's drain, in order, from the controller's own log.

Unlike polling, it misses no drain however brief, and it can be read while the controller is
stopped."""

import re

REASON = re.compile(r"update_node: node (\S+) reason set to: (.*)")
STATE = re.compile(r"update_node: node (\S+) state set to (\S+)")


def is_ours(reason):
    return reason.startswith("sickbay: ")


def has_place(reason):
    return is_ours(reason) and " budget=granted " in reason


def is_confirmed(reason):
    """Any other reason of ours is a pending mark, which the budget may still refuse."""
    return has_place(reason) or (is_ours(reason) and reason.split()[2] == "certain")


def is_resetting(reason):
    return is_ours(reason) and " repair=resetting " in reason


class DrainLog:
    def __init__(self, slurm, names):
        self.log = slurm.lab / "log/slurmctld.log"
        self.offset = self.log.stat().st_size
        self.reasons = dict.fromkeys(names, "")

    def changes(self):
        """Yields (node, old reason, new reason), with `reasons` as they were at that moment."""
        with self.log.open("rb") as log:
            log.seek(self.offset)
            whole_lines, end, _ = log.read().rpartition(b"\n")
        self.offset += len(whole_lines + end)
        for line in whole_lines.decode(errors="replace").splitlines():
            if found := REASON.search(line):
                name, reason = found.groups()
            elif (found := STATE.search(line)) and not found[2].startswith("DRAIN"):
                name, reason = found[1], ""
            else:
                continue
            was, self.reasons[name] = self.reasons[name], reason
            yield name, was, reason

    def having(self, quality):
        return [name for name, reason in self.reasons.items() if quality(reason)]
