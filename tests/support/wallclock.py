"""A wall clock for one agent, which a test can set. See tests/standin/wallclock.c."""

import struct
import time
from datetime import datetime

from harness import BUILD, environment

HOUR = 3600
DAY = 24 * HOUR


class WallClock:
    def __init__(self, folder):
        self.file = folder / "wallclock"
        self.file.touch()
        self.set(0)

    def set(self, offset):
        """Sets the clock `offset` seconds ahead of the machine's clock."""
        self.offset = offset
        with self.file.open("r+b") as file:  # in place, because the agent has it mapped
            file.write(struct.pack("q", offset))

    def is_used_by(self, agent):
        shown = datetime.fromisoformat(agent.status().json["time"].replace("Z", "+00:00"))
        return abs(shown.timestamp() - time.time() - self.offset) < HOUR / 4

    @property
    def env(self):
        return {
            "LD_PRELOAD": str(BUILD / "tests/libwallclock.so"),
            "WALLCLOCK_STANDIN": str(self.file),
            "ASAN_OPTIONS": environment()["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }
