"""The largest inputs that fairshift accepts. docs/limits.md states the same numbers."""

from fairshift.errors import InputError

ROWS = 10_000_000
COLUMNS = 2_000
CELLS = 300_000_000
CATEGORIES = 20_000
GROUPS = 64
SITES = 20_000
SITE_GROUPS = 100_000
IMAGE_SIZE = 1_024
IMAGE_PIXELS = 50_000_000
STUDY_RUNS = 20_000
REPLY_VALUES = 2_000_000_000
MIN_SITE_ROWS = 10


def enforce(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}")
