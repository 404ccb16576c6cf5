"""A run in the terminal: how the data was read, progress, and the figures."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from fairshift.criteria import GAP_KEYS
from fairshift.errors import listing
from fairshift.metrics.figures import Figures
from fairshift.metrics.site_verdicts import site_headline
from fairshift.plan import Plan, read_yaml
from fairshift.report.commands import Commands
from fairshift.report.names import GroupNames
from fairshift.report.opening import Opening
from fairshift.report.standings import standings
from fairshift.report.training import kept
from fairshift.report.verdict import Box, Verdicts
from fairshift.report.wording import FIGURES, number, span
from fairshift.runs.folder import CONFIG
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part

MOST_SITES = 45
MOST_FAILURES = 10
WIDEST = 250
OVERALL = "accuracy", "balanced_accuracy", "auroc", *GAP_KEYS.values(), "impact_ratio"
PER_GROUP = {
    "base_rate": "Base rate",
    "selection_rate": "Selected",
    "true_positive_rate": "TPR",
    "false_positive_rate": "FPR",
    "accuracy": "Accuracy",
    "impact_ratio": "Impact ratio (95% interval)",
}
PER_SITE = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "demographic_parity_gap": "DP gap",
    "equal_opportunity_gap": "TPR gap",
    "equalized_odds_gap": "EO gap",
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
        told = ", ".join([f"{rows:,}"] * (not settings.epsilon) + list(notes))
        return f"{name} ({told})" if told else name

    sites = (
        sized(site, rows, *["held out"] * (site in setup.held_out))
        for site, rows in zip(setup.sites, by_site, strict=True)
    )
    groups = map(sized, map(names, setup.shared_encoding.all_groups), by_group)
    split = ", ".join(f"{counts[:, part].sum():,} {part.name.lower()}" for part in Part)
    positives = "" if settings.epsilon else f" ({counts[..., 1].sum() / counts.sum():.1%} of rows)"
    inputs = [(name, how) for name, how in reading.columns.items()]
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
            *([(settings.subject, "subjects, each in one part")] if settings.subject else []),
            *([(settings.weight, "weights of the rows")] if settings.weight else []),
            *([(settings.image, f"paths of {images}")] if settings.image else []),
            *inputs,
            *((name, "left out: --drop") for name in settings.drop),
        ],
        left=2,
    )
    say(f"Model: {model_line(plan)}")
    say(f"Sites: {listing(sites)}")
    if settings.epsilon:
        unit = "person" if settings.subject else "row"
        say(f"Privacy: epsilon {settings.epsilon:g} and delta {settings.delta:g}, for each {unit}")
    else:
        say(f"Rows: {split}" + (f", in each of {settings.folds} folds" if settings.folds else ""))
    print_warnings(warning for warning in reading.warnings if not warning.startswith("Column "))


def model_line(plan: Plan) -> str:
    """With the settings that choose it, as `--set` takes them."""
    settings = plan.settings
    if settings.epsilon:
        return f"an additive model, from noisy gradients (bins={settings.bins})"
    kind = settings.encoder or settings.model
    if settings.shrunk:
        mlp = " and an MLP" * (settings.model == "mlp")
        kind = f"an additive model{mlp}, under a prior that fades as the rows grow"
    keys = ["bins"] * (not settings.image) + ["server_optimizer", "selection"]
    if plan.method.family == "central":
        keys.remove("server_optimizer")
    return f"{kind} ({', '.join(f'{key}={getattr(settings, key)}' for key in keys)})"


def print_run(metrics: Mapping[str, Any], folder: Path) -> None:
    """The verdict comes last, where the eye falls."""
    settings = read_yaml(folder / CONFIG)
    names, budget = GroupNames(settings["sensitive"], metrics["test"]["groups"]), metrics["budget"]
    print_figures(metrics, names)
    print_warnings(
        names.within(text)
        for text in metrics["warnings"]
        if not budget or text != budget["summary"]
    )
    if budget:
        say(names.within(budget["summary"]))
    commands = Commands.of(folder, metrics, settings)
    print_box(Verdicts(Opening(metrics, names), standings(metrics), commands).box())
    say(kept(metrics, settings))
    say(f"Saved in {folder}")


def print_figures(metrics: Mapping[str, Any], names: GroupNames) -> None:
    test, sites = metrics["test"], metrics["sites"]
    say("")
    print_table(
        [f"{test['rows']:,} {'test ' * (metrics['kind'] == 'run')}rows", "Value", "95% interval"],
        (
            [FIGURES[key].name, number(test[key]), _interval(test, key)]
            for key in OVERALL
            if key in test
        ),
    )
    print_each("Group", {names(name): one for name, one in test["groups"].items()}, PER_GROUP)
    if len(sites) > 1 or metrics.get("held_out"):
        print_each("Site", dict(list(sites.items())[:MOST_SITES]), PER_SITE)
    if len(sites) > MOST_SITES:
        say(f"The other {len(sites) - MOST_SITES:,} sites are in metrics.json.")
    budget = metrics.get("budget")
    if budget and budget.get("each_site"):
        listed = list(budget["sites"].items())[:MOST_SITES]
        print_table(
            ["Site", "Budget"], ([name, site_headline(one)] for name, one in listed), left=2
        )


def print_box(box: Box) -> None:
    terminal().print(f"\n{box.heading}", style="bold", soft_wrap=True)
    say(box.finding + f" Likely cause: {box.cause}" * bool(box.cause))
    if box.next:
        command = box.next.command
        say(f"{box.next.purpose}:\n  {command.text}\n{command.needs}".rstrip())
    say("")


def print_summary(summary: Mapping[str, Any], folder: Path) -> None:
    """Of a study or a comparison."""
    for table in summary["tables"]:
        say(f"\n{table['title']}".rstrip(" "))
        print_table(table["columns"], table["rows"], left=table["keys"])
        say("\n".join(table["notes"]))
    for failure in summary["failed"][:MOST_FAILURES]:
        say(f"Failed: {failure['run']}: {failure['error']}")
    print_warnings(summary["warnings"])
    say(f"Saved in {folder}")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def _interval(figures: Figures, key: str) -> str:
    ends = figures["intervals"].get(key)
    return span(ends) if ends else figures["undefined"].get(key, "")


def print_each(what: str, each: Mapping[str, Figures], columns: Mapping[str, str]) -> None:
    """A result of format 1 lacks some columns."""
    keys = [key for key in columns if any(key in one for one in each.values())]
    print_table(
        [what, "Rows", *(columns[key] for key in keys)],
        (
            [
                name + " (near constant)" * one.get("near_constant", False),
                f"{one['rows']:,}",
                *(number(one[key]) + _interval_of_ratio(one, key) for key in keys),
            ]
            for name, one in each.items()
        ),
    )


def _interval_of_ratio(figures: Figures, key: str) -> str:
    ends = figures["intervals"].get(key)
    return f" ({span(ends)})" if ends and key == "impact_ratio" else ""
