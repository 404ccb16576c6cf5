"""The largest inputs that fairshift accepts. docs/limits.md states the same numbers."""

from fairshift.errors import InputError

ROWS = 10_000_000
COLUMNS = 2_000
CELLS = 300_000_000
CATEGORIES = 20_000
GROUPS = 64
SITES = 100_000
LISTED_SITES = 20_000
SITE_FOLDERS = 100
SITE_GROUPS = 1_000_000
LISTED_SITE_GROUPS = 100_000
IMAGE_SIZE = 1_024
IMAGE_PIXELS = 50_000_000
STUDY_RUNS = 20_000
REPLY_VALUES = 2_000_000_000
MASKED_VALUES = 100_000_000
COVARIANCE_VALUES = 10_000_000
EXPLAINED_INPUTS = 200
MIN_SITE_ROWS = 10
EPSILON = 100


class TooManyRows(InputError):
    """For one process."""


def enforce(
    count: int, limit: int, what: str, remedy: str, kind: type[InputError] = InputError
) -> None:
    if count > limit:
        raise kind(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}")


def enforce_table(rows: int, columns: int, otherwise: str = "") -> None:
    """A reader may stop counting rows as soon as they are too many."""
    enforce(columns, COLUMNS, "columns", "Remove some from the file.")
    enforce(rows, ROWS, "or more rows", f"Use a sample, or split the file.{otherwise}", TooManyRows)
    remedy = f"Use fewer rows or columns.{otherwise}"
    enforce(rows * columns, CELLS, "or more cells", remedy, TooManyRows)


def enforce_sites(sites: int, groups: int, *, listed: bool = False) -> None:
    """`listed` sites each need figures of their own."""
    most, pairs = (LISTED_SITES, LISTED_SITE_GROUPS) if listed else (SITES, SITE_GROUPS)
    enforce(sites, most, "sites", "Give --site cut points, as in age:40,60, or merge sites.")
    enforce(sites * groups, pairs, "pairs of site and group", "Merge sites or groups.")


def can_list(sites: int, groups: int) -> bool:
    return sites <= LISTED_SITES and sites * groups <= LISTED_SITE_GROUPS
