"""A real kernel's buffer is overwritten, and there is no journal to read the lost lines from."""

from guest import CARD, CARD_PORT, SPARE_PORT


def break_everything(guest):
    """Returns the findings to expect, apart from those of the two PCIe errors."""
    guest.break_spares_link()
    guest.break_card()
    guest.break_unused_memory()
    guest.oops()
    guest.break_mirror()
    filesystem = f"filesystem/{guest.break_filesystem()}"
    return [
        ("mce.recovered", "host", 1),
        ("kernel.oops", "kernel", 1),
        ("raid.degraded", "raid/md0", 1),
        ("filesystem.error", filesystem, 1),
        ("filesystem.stopped", filesystem, 1),
    ]


def test_a_healthy_node_stays_healthy_and_a_broken_one_is_still_found(boot):
    guest = boot()
    guest.run("echo 12801 >/proc/sys/kernel/tainted")  # a warning, and NVIDIA's module
    guest.flood_log()
    guest.start_agent()
    for result in guest.expect("healthy"):
        assert result.findings == []

    guest.run(f"kill -STOP {guest.agent}")
    found = break_everything(guest)
    guest.flood_log()
    guest.run(f"kill -CONT {guest.agent}")
    found += [("pcie.fatal", f"pci/{port}", 1) for port in (CARD_PORT, SPARE_PORT)]
    for result in guest.expect("unhealthy", *found):
        assert result.finding(subject=f"pci/{CARD_PORT}")["status"] == "unhealthy"
        assert result.finding(subject=f"pci/{SPARE_PORT}")["status"] == "degraded"

    with_state = [guest.watch, guest.status]
    guest.send_command("clear")
    guest.stop_agent()
    guest.start_agent()
    guest.expect("healthy", by=with_state)

    guest.run(f"kill -STOP {guest.agent}")
    guest.oops()
    guest.flood_log()
    guest.run(f"kill -CONT {guest.agent}")
    guest.expect("unhealthy", ("kernel.oops", "kernel", 2), by=with_state)


def test_what_was_read_before_it_was_overwritten_counts_once(guest):
    found = [*break_everything(guest), ("pcie.fatal", f"pci/{CARD}", 1)]
    guest.expect("unhealthy", *found)
    guest.flood_log()
    guest.expect("unhealthy", *found, by=[guest.watch, guest.status])


def test_lines_lost_between_two_readings_make_it_unknown_until_probation_has_passed(guest):
    with_state = [guest.watch, guest.status]
    guest.configure(probation="1h")
    guest.stop_agent()
    guest.start_agent()
    guest.run(f"kill -STOP {guest.agent}")
    guest.flood_log()
    guest.run(f"kill -CONT {guest.agent}")
    for result in guest.expect("unknown", by=with_state):
        assert result.coverage["kernel_log"] == "blind"

    guest.stop_agent()
    guest.start_agent()
    guest.expect("unknown", by=with_state)
    guest.configure(probation="1s")
    guest.run(f"kill -HUP {guest.agent}")
    guest.expect("healthy")
