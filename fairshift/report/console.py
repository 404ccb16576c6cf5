"""The terminal: how the data was read, and tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from fairshift.errors import listing
from fairshift.notices import Notice
from fairshift.plan import Plan
from fairshift.report.comparison import terms_of
from fairshift.report.names import GroupNames
from fairshift.report.notices import Notices
from fairshift.report.wording import times
from fairshift.results.summary import Summary
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part

MOST_FAILURES = 10
WIDEST = 250
ADDITIVE = "a sum of one effect for each input"
USES = {
    Part.TRAIN: "to train",
    Part.VALIDATION: "to check progress (validation)",
    Part.TEST: "to test",
}


def terminal() -> Console:
    """Users' names are printed as they are, never read as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    terminal().print(text, soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """The first `left` columns are words, and the others figures."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for at, header in enumerate(headers):
        table.add_column(header, justify="left" if at < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    # A figure that is folded is harder to read than a long line.
    console = terminal()
    console.width = console.width if left == len(headers) else WIDEST
    console.print(table, "")


def print_setup(plan: Plan, setup: Setup) -> None:
    settings, reading, counts = plan.settings, setup.reading, setup.counts[:, 0]
    by_site, by_group = counts.sum(axis=(1, 2, 3)), counts.sum(axis=(0, 1, 3))
    names = GroupNames(settings.sensitive, setup.shared_encoding.all_groups)

    def sized(name: str, rows: int, *notes: str) -> str:
        """A private run has counted nothing yet."""
        told = ", ".join(notes if settings.epsilon else [f"{rows:,}", *notes])
        return f"{name} ({told})" if told else name

    sites = (
        sized(site, rows, "held out") if site in setup.held_out else sized(site, rows)
        for site, rows in zip(setup.sites, by_site, strict=True)
    )
    groups = map(sized, map(names, setup.shared_encoding.all_groups), by_group)
    split = ", ".join(f"{counts[:, part].sum():,} {use}" for part, use in USES.items())
    positives = "" if settings.epsilon else f" ({counts[..., 1].sum() / counts.sum():.1%} of rows)"
    backbone = setup.shared_encoding.encodings[0].backbone
    images = backbone.reading if backbone else "images"
    print_table(
        ["Column", "Understood as"],
        [
            (
                str(settings.label),
                f"label: {' or '.join(reading.positive)} is positive{positives}, "
                f"{reading.negative} is negative",
            ),
            (" & ".join(settings.sensitive), f"groups: {listing(groups)}"),
            *([(settings.subject, "people, whose rows stay together")] if settings.subject else []),
            *([(settings.weight, "weights of the rows")] if settings.weight else []),
            *([(settings.split, "train, validation or test")] if settings.split else []),
            *([(settings.image, f"paths of {images}")] if settings.image else []),
            *reading.columns.items(),
            *((name, "left out: --drop") for name in settings.drop),
        ],
        left=2,
    )
    say(f"Model: {model_line(plan)}")
    say(f"Sites: {listing(sites)}")
    if settings.epsilon:
        unit = "person" if settings.subject else "row"
        say(f"Privacy: epsilon {settings.epsilon:g} and delta {settings.delta:g}, for each {unit}")
        say(f"  One {unit} can make any result at most {times(settings.epsilon)} as likely.")
    else:
        say(f"Rows: {split}" + (f", in each of {settings.folds} folds" if settings.folds else ""))
    # The table has said which columns were left out.
    untold = [
        one
        for one in reading.warnings
        if not (isinstance(one, Notice) and one.code == "column_left_out")
    ]
    print_warnings(map(Notices(names), untold))


def model_line(plan: Plan) -> str:
    """With the settings that choose it, as `--set` takes them."""
    settings = plan.settings
    if settings.epsilon:
        return f"{ADDITIVE}, trained with privacy noise (bins={settings.bins})"
    kind = settings.encoder or settings.model
    if settings.shrunk:
        mlp = " and a small neural network" if settings.model == "mlp" else ""
        kind = f"{ADDITIVE}{mlp}, kept simple while the rows are few"
    keys = ["bins", "server_optimizer", "selection"]
    if settings.image:
        keys.remove("bins")
    if plan.method.family == "central":
        keys.remove("server_optimizer")
    return f"{kind} ({', '.join(f'{key}={getattr(settings, key)}' for key in keys)})"


def print_summary(summary: Summary, folder: Path) -> None:
    """Of a study or a comparison."""
    for table in summary.tables:
        say(f"\n{table.title}".rstrip(" "))
        print_table(table.columns, table.rows, left=table.keys)
        say("\n".join(table.notes))
    for term in terms_of(summary):
        say(f"{term.name}: {term.meaning}")
    for failure in summary.failed[:MOST_FAILURES]:
        say(f"Failed: {failure.run}: {failure.error}")
    print_warnings(summary.warnings)
    say(f"Saved in {folder}")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
