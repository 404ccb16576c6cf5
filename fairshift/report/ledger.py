"""What a site's owner is told of its privacy ledger."""

from fairshift.aggregation.accountant import epsilon_of
from fairshift.aggregation.ledger import Ledger
from fairshift.errors import pasteable


def spending(site: str, ledger: Ledger, folder: str) -> list[str]:
    """Its total, and whatever the owner should know or do. `folder` is the site's."""
    limit = f" of {ledger.max_epsilon:g}" if ledger.max_epsilon else ""
    lines = [f"{site} has spent epsilon {ledger.epsilon_spent():.4g}{limit}."]
    bookings = ledger.bookings()
    if older := sum(booking.honest_sites is None for booking in bookings):
        lines.append(
            f"Release 0.2 booked {older} of its runs, and did not record their honest_sites, so "
            "their true cost is unknown. One that assumed more than this site's "
            f"{ledger.honest_sites} cost more than is counted here."
        )
    for booking in bookings:
        if booking.is_open:
            release = pasteable("fairshift", "deploy", "ledger", folder, "--release", booking.run)
            lines.append(
                f"The run that began at {booking.began} UTC is unfinished, and holds a "
                f"reservation. If it is abandoned, run: {release}"
            )
    return lines


def runs(ledger: Ledger) -> list[str]:
    """A line for each, with its epsilon by itself, under the site's own assumption."""
    lines = []
    for booking in ledger.bookings():
        spent, reserved = (
            epsilon_of(ledger.own_cost(cost, booking.honest_sites), ledger.delta)
            for cost in (booking.spent, booking.reserved)
        )
        rest = f" of {reserved:.4g} reserved" if booking.is_open else ""
        lines.append(f"{booking.began}  {booking.run}  epsilon {spent:.4g}{rest}")
    return lines
