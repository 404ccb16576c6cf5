"""Results in the terminal. The verdict comes once and last, where the eye falls."""

import textwrap
from collections.abc import Collection, Mapping
from pathlib import Path

from fairshift.errors import pasteable
from fairshift.metrics.values import Estimates, Metrics
from fairshift.notices import Message
from fairshift.report.advice import verdict_box
from fairshift.report.changes import change_table
from fairshift.report.commands import Commands
from fairshift.report.console import print_table, print_warnings, say, terminal
from fairshift.report.document import read_results
from fairshift.report.drift import DriftReport, in_order
from fairshift.report.gaps import as_shown
from fairshift.report.names import GroupNames
from fairshift.report.opening import Opening
from fairshift.report.series import timeline
from fairshift.report.standings import Standings
from fairshift.report.training import kept
from fairshift.report.verdict import Box
from fairshift.report.wording import METRICS, capitalized, counted, number, sentences, span
from fairshift.results.verdict import IN_WORDS, Verdict

MOST_SITES, HEADER_WIDTH = 45, 14
PER_GROUP = {
    "base_rate": "Truly positive",
    "selection_rate": "Selected",
    "true_positive_rate": "Found (TPR)",
    "false_positive_rate": "False alarms (FPR)",
    "accuracy": "Accuracy",
    "impact_ratio": "Impact ratio (95% interval)",
}
GLOSSES = {
    "auroc": "ranking quality",
    "demographic_parity_gap": "share selected",
    "equal_opportunity_gap": "missed cases",
    "equalized_odds_gap": "missed cases + false alarms",
    "false_positive_rate_gap": "false alarms",
}
"""What a technical name is about, in the words of the verdict."""


def print_results(folder: Path, told: Collection[Message] = ()) -> None:
    """Of any command's folder. `told` are the warnings that were printed before training."""
    results = read_results(folder)
    opening, commands = Opening(results), Commands.of(folder, results)
    if results.kind == "run":
        say("")
    else:
        _print_readings(opening, commands.settings.get("label"))
    _print_overall(opening)
    groups = {opening.names(name): group for name, group in results.test.groups.items()}
    _print_each(opening, "Group", groups, PER_GROUP)
    if table := change_table(opening):
        rows = ([name, *cells] for name, cells in table.rows.items())
        print_table([f"{capitalized(table.before)} → now", *table.headers], rows)
    _print_sites(opening)
    for column, metrics in results.attributes.items():
        _print_attribute(opening, column, metrics)
    if results.budget:
        _print_pairs(opening, results.budget)
    drift = DriftReport.of(opening, commands)
    if drift:
        _print_drift(opening, drift)

    warnings = [one for one in results.warnings if one != IN_WORDS]
    print_warnings(opening.say(one) for one in warnings if one not in told)
    if any(one in told for one in warnings):
        say("The warnings from before training are above.")
    if not results.budget and results.kind != "run":
        say(opening.accuracy())
    if results.chosen:
        say(kept(results, commands.settings))
    say(f"Saved in {folder}")
    boxes = in_order(verdict_box(opening, commands), drift, results.budget)
    for box in reversed(boxes.values()):
        print_box(box)


def print_how_to_resume(folder: Path) -> None:
    say(f"Stopped. To go on, use only these flags: {pasteable('--resume', '--out', folder)}")


def _print_readings(opening: Opening, label: object) -> None:
    data = opening.results.data
    values = f"label: {' or '.join(data.positive)} is positive, {data.negative} is negative"
    if readings := [*([(str(label), values)] if label else []), *data.columns.items()]:
        print_table(["Column", "Understood as"], readings, left=2)


def _print_overall(opening: Opening) -> None:
    test, whole = opening.test, opening.results.test
    table = [[counted(test.rows, opening.tested), "Value", "95% interval", "With all groups"]]
    first = ["precision", "recall"] if opening.leads_with_precision else []
    limited = [verdict.budget.figure for verdict in opening.results.verdicts]
    gaps = dict.fromkeys([*opening.listed_gaps, *limited, "impact_ratio"])
    for key in (*first, "accuracy", "balanced_accuracy", "auroc", *gaps):
        if test.has(key) and (opening.results.labelled or key in opening.fairness_metrics):
            ends = test.intervals.get(key)
            interval = span(ends) if ends else opening.say(test.undefined.get(key, ""))
            with_all = number(whole[key]) if key in whole.leading else ""
            name = sentences(METRICS[key].name, f"({GLOSSES[key]})" if key in GLOSSES else "")
            table.append([name, number(test[key]), interval, with_all])
    headers, *rows = table if whole.leading else [row[:-1] for row in table]
    print_table(headers, rows)
    if apart := opening.left_out(whole):
        say(f"{apart}\n")


def _print_sites(opening: Opening) -> None:
    results = opening.results
    if len(results.sites) < 2 and not results.held_out:
        return
    sites = {name: opening.sites[name] for name in list(results.sites)[:MOST_SITES]}
    notes = {name: "near constant" for name, site in sites.items() if site.near_constant}
    if (verdict := results.budget) and verdict.each_site:
        notes = {name: Standings(verdict).words(site) for name, site in verdict.sites.items()}
    columns = {
        key: textwrap.fill(capitalized(METRICS[key].plain) or METRICS[key].name, HEADER_WIDTH)
        for key in ("accuracy", "balanced_accuracy", *opening.listed_gaps)
    }
    _print_each(opening, "Site", sites, columns, notes)
    if rest := len(results.sites) - len(sites):
        say(f"The other {rest:,} sites are in metrics.json.")
    if any(site.leading for site in sites.values()):
        say("A site's gaps leave out the groups that are too small there.")


def _print_attribute(opening: Opening, column: str, metrics: Metrics) -> None:
    shown = as_shown(metrics)
    gaps = [[METRICS[key].name, _estimate(shown, key)] for key in opening.fairness_metrics]
    print_table([f"By {column} alone", "Value (95% interval)"], gaps)
    _print_each(opening, column, metrics.groups, PER_GROUP)
    if apart := opening.set_apart(metrics, GroupNames([column], metrics.groups)):
        say(f"{apart}\n")


def _print_each(
    opening: Opening,
    what: str,
    each: Mapping[str, Estimates],
    columns: Mapping[str, str],
    notes: Mapping[str, str] = {},
) -> None:
    """Without the columns that hold nothing, as where there are no labels."""
    keys = [key for key in columns if any(one[key] is not None for one in each.values())]
    rows = [
        [
            f"{name} ({notes[name]})" if name in notes else name,
            f"{one.rows:,}",
            *(_estimate(one, key) if key == "impact_ratio" else number(one[key]) for key in keys),
        ]
        for name, one in each.items()
    ]
    print_table([what, opening.rows.capitalize(), *(columns[key] for key in keys)], rows)


def _print_pairs(opening: Opening, verdict: Verdict) -> None:
    if not verdict.breaches or len(opening.test.groups) < 3:
        return
    standings = Standings(verdict)
    tables = {
        "Pairs that miss the limit": verdict.breaches.pairs,
        "Too small to judge, and the other": verdict.breaches.small,
    }
    for heading, pairs in tables.items():
        rows = [
            [" and ".join(map(opening.names, one.groups)), str(standings.shown(one))]
            for one in pairs
        ]
        if rows:
            print_table([heading, f"{standings.name} (95% interval)"], rows)


def _print_drift(opening: Opening, drift: DriftReport) -> None:
    lines = [line for part in drift.parts().values() for line in part]
    rows = ([line.name, line.finding, line.before, line.now] for line in lines)
    print_table([f"Since {drift.since}", "Finding", "Before", "Now"], rows, left=2)
    if (chain := timeline(opening)) and len(drift.stored.series) > 2:
        print_table(chain.table[0], chain.table[1:])
    say(drift.basis)
    for note in drift.stored.notes:
        say(opening.say(note))


def print_box(box: Box) -> None:
    say("")
    if box.table:
        print_table(box.table[0], box.table[1:])
    terminal().print(box.heading, style="bold", soft_wrap=True)
    cause, purpose, command = box.advice
    say(sentences(box.finding, cause and f"Likely cause: {cause}"))
    if box.action:
        say(f"What to do: {box.action}")
    if command:
        say(f"{purpose}:\n  {command.text}\n{command.needs}".rstrip())


def _estimate(metrics: Estimates, key: str) -> str:
    ends = metrics.intervals.get(key)
    return f"{number(metrics[key])} ({span(ends)})" if ends else number(metrics[key])
