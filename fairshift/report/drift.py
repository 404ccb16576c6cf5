"""What has moved since a run or an earlier audit, and what to do about it."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

from fairshift.criteria import GAP_KEYS
from fairshift.errors import InputError
from fairshift.metrics.moves import JudgedMove
from fairshift.report.advice import EXAMPLE_LIMIT, Adviser
from fairshift.report.charts import Chart, Point, Series
from fairshift.report.commands import Commands
from fairshift.report.document import read_results
from fairshift.report.notices import IN_OWN_UNITS, INPUT_FIGURES
from fairshift.report.opening import Opening
from fairshift.report.verdict import Advice, Box
from fairshift.report.wording import (
    GAPS,
    capitalized,
    counted,
    number,
    percent,
    quoted,
    sentences,
    several,
)
from fairshift.results.drift import RANKING, Drift, Standing, WatchedLimit
from fairshift.results.verdict import Verdict

MOST_LISTED, MOST_IN_THE_BOX = 12, 5
FINDINGS = {"moved": "moved", "slight": "moved slightly", "steady": "within chance"}
STANDINGS: dict[Standing, str] = {
    "broken": "missed",
    "unclear": "outside, perhaps by chance",
    "unjudged": "cannot be checked",
    "kept": "kept",
}
_PARTS = {
    "Fairness": {figure: term.plain for figure, term in GAPS.items() if term.plain},
    "The model": {
        "selection_rate": "share selected",
        "scores_from": "share that scores {at:.3g} or more",
        "mean_score": "mean score",
        "base_rate": "share truly positive",
        "accuracy": "accuracy",
        "auroc": "ranking quality (AUROC)",
        "balanced_accuracy": "balanced accuracy",
    },
    "Groups": {
        "group_selection_rate": "share of {of} selected",
        "group_true_positive_rate": "share of truly positive {of} selected",
        "group_false_positive_rate": "share of truly negative {of} selected",
        "group_share": "share of the rows in {of}",
    },
    "Sites": {"site_selection_rate": "share selected at {of}"},
    "Inputs": INPUT_FIGURES,
}
_NAMES = {figure: name for part in _PARTS.values() for figure, name in part.items()}
_DECISIONS = "selection_rate", "group_selection_rate", "site_selection_rate"


class Line(NamedTuple):
    name: str
    before: str
    now: str
    finding: str
    moved: bool


@dataclass(frozen=True)
class DriftReport:
    stored: Drift
    opening: Opening
    commands: Commands

    @classmethod
    def of(cls, opening: Opening, commands: Commands) -> Self | None:
        return cls(opening.results.drift, opening, commands) if opening.results.drift else None

    @property
    def since(self) -> str:
        kind = "run" if self.stored.kind == "adapt" else self.stored.kind
        return f"the {kind} {quoted(Path(self.stored.against).name)}"

    @property
    def basis(self) -> str:
        stored = self.stored
        rows = counted(stored.rows, f"{stored.part} row" if stored.kind == "run" else "row")
        text = f"“Before” is the {rows} of {self.since}"
        if held_out := several(list(map(quoted, stored.held_out))):
            is_held_out = stored.part == "test"
            text += f", from {held_out}" if is_held_out else f", from every site but {held_out}"
        if stored.kind == "run" and self._moves("Inputs"):
            return f"{text}. Inputs are compared with the training rows."
        return f"{text}."

    def parts(self) -> dict[str, list[Line]]:
        """Of many lines, those that moved most."""
        found = {"The earlier limit": list(map(self._limit_line, self.stored.limits))}
        for part in _PARTS:
            moves = self._moves(part)
            if len(moves) > MOST_LISTED:
                part = f"{part}: the {MOST_LISTED} of {len(moves):,} metrics that moved most"
                moves = sorted(moves, key=_gravest_first)[:MOST_LISTED]
            found[part] = list(map(self._line, moves))
        return {part: lines for part, lines in found.items() if lines}

    def box(self) -> Box:
        stored = self.stored
        lines = [*map(self._limit_line, stored.limits), *map(self._line, self._leading())]
        table = [[capitalized(one.name), one.before, one.now] for one in lines]
        finding = sentences(
            *map(self._of_limit, stored.limits),
            self._of_moves(),
            *map(self.opening.say, stored.stuck),
        )
        warns = stored.moved or (stored.action or "nothing") != "nothing"
        table = [["", "Before", "Now"], *table] if table else []
        return Box(self._heading(), finding, warns, self._advice(), table, self._action())

    def chart(self) -> Chart | None:
        if not (bands := self.stored.scores):
            return None

        def line(shares: list[float]) -> list[Point]:
            below = accumulate(shares[:-1])
            return [Point(cut, 1 - one) for cut, one in zip(bands.cuts, below, strict=True)]

        return Chart(
            "The scores, before and now",
            "Score",
            "Share at or above",
            [Series("before", line(bands.before), dashed=True), Series("now", line(bands.now), 1)],
            y_includes=[0, 1],
            width=400,
            height=280,
        )

    def _heading(self) -> str:
        stored, moved = self.stored, {move.figure for move in self.stored.changed}
        if stored.broken:
            return f"The limit of {self.since} is missed"
        if stored.is_less_fair:
            return f"The decisions are less fair than in {self.since}"
        if not moved:
            slight = any(move.finding == "slight" for move in stored.moves)
            return f"{'Little' if slight else 'Nothing'} has moved since {self.since}"
        what = "metrics" if moved - INPUT_FIGURES.keys() else "inputs"
        return f"The {'decisions' if moved & {*_DECISIONS} else what} have moved since {self.since}"

    def _of_limit(self, limit: WatchedLimit) -> str:
        budget = limit.parsed
        bound = f"at {'least' if budget.kind == 'ratio' else 'most'} {budget.limit:g}"
        text = f"The {GAPS[budget.figure].plain} was to be {bound}"
        where = f" at {quoted(limit.site)}" if limit.site else ""
        if limit.standing == "unjudged":
            why = self.opening.say(limit.now.undefined or "too few groups have rows")
            return f"{text}, which cannot be checked: {why}."
        outcomes = {
            "kept": "and it is",
            "broken": f"and it clearly is not{where}",
            "unclear": f"and it is not{where}, though that may be chance",
        }
        return f"{text}, {outcomes[limit.standing]}."

    def _of_moves(self) -> str:
        if changed := len(self.stored.changed):
            have = "has" if changed == 1 else "have"
            return f"Of {len(self.stored.moves):,} figures, {changed:,} {have} clearly moved."
        return "No figure differs from before both clearly and by enough to matter."

    def _leading(self) -> list[JudgedMove]:
        """The largest move of each part first. If nothing has moved, the share selected."""
        limited = {one.parsed.figure for one in self.stored.limits}
        changed = [move for move in self.stored.changed if move.figure not in limited]
        ranked = []
        for at, figures in enumerate(_PARTS.values()):
            own = [move for move in changed if move.figure in figures]
            own.sort(key=lambda move: (move.figure not in RANKING, -move.size))
            ranked += [(rank, at, move) for rank, move in enumerate(own)]
        first = sorted(ranked, key=lambda one: one[:2])[:MOST_IN_THE_BOX]
        moves = [move for *_, move in sorted(first, key=lambda one: one[1])]
        return moves or [move for move in self.stored.moves if move.figure == "selection_rate"]

    def _action(self) -> str:
        stored, far = self.stored, several(list(map(quoted, self.stored.far_inputs)), 3)
        check = far and f"Check that the data in {far} is right."
        if stored.action == "train":
            why = "The model tells the outcomes apart less well than it did"
            if not stored.ranks_worse:
                why = "It has not met such inputs, and without labels nothing shows that it copes"
            if far:
                return f"{check} If it is, train the model again on recent rows. {why}."
            return f"Train the model again on recent rows. {why}."
        if stored.action == "adapt":
            return sentences("Adapt the decision rule to these people, with no training.", check)
        if not stored.action:
            return ""
        standings = {one.standing for one in stored.limits}
        if "unjudged" in standings and not self.opening.results.labelled:
            return "Nothing for now. Audit again with --label once the outcomes are known."
        if standings - {"kept"}:
            return sentences("Nothing for now. Audit again with more rows.", check)
        return sentences("Nothing to the model." if far else "Nothing.", check)

    def _advice(self) -> Advice:
        """A new rule comes first, since it can be had at once."""
        stored, advice = self.stored, self._new_rule()
        if advice.command or stored.action != "train" or not stored.model:
            return advice
        with suppress(InputError):  # The model's folder may be gone.
            run = read_results(folder := Path(stored.model))
            if run.kind == "run" and not (run.privacy and run.privacy.of_site):
                command = Commands.of(folder, run).on_recent_rows()
                return Advice("", "To train again with the same settings", command)
        return advice

    def _new_rule(self) -> Advice:
        stored, adviser = self.stored, Adviser(self.opening, self.commands)
        if not (stored.is_less_fair or stored.is_off_capacity) or not stored.action:
            return Advice()
        first = "Until then, to" if stored.action == "train" else "To"
        if doubtful := stored.broken or [one for one in stored.limits if one.standing == "unclear"]:
            return adviser.new_rule(f"{first} restore the limit", doubtful[0].budget)
        if not stored.is_less_fair:
            return adviser.new_rule(f"{first} select the intended share again", None)
        changed = {move.figure for move in stored.changed}
        criterion = next((one for one, gap in GAP_KEYS.items() if gap in changed), "dp")
        return adviser.new_rule(f"{first} set a limit", f"{criterion}={EXAMPLE_LIMIT}")

    def _moves(self, part: str) -> list[JudgedMove]:
        moves = self.stored.moves
        return [move for figure in _PARTS[part] for move in moves if move.figure == figure]

    def _limit_line(self, limit: WatchedLimit) -> Line:
        budget, gap = limit.parsed, limit.now
        before = self.stored.series[-2].metrics.get(budget.figure)
        where = ", at the least fair site" if limit.site else ""
        return Line(
            f"{GAPS[budget.figure].plain}{where} (limit {budget.limit:g})",
            number(before.value) if before else "unknown",
            number(gap.ratio if budget.kind == "ratio" else gap.gap),
            STANDINGS[limit.standing],
            limit.standing == "broken",
        )

    def _line(self, move: JudgedMove) -> Line:
        figure, of, at = move.figure, move.of, move.at
        if figure == "input_share":
            at = "rare or new" if at is None else quoted(str(at))
        of = (self.opening.names.quoted if figure in _PARTS["Groups"] else quoted)(of or "")

        def shown(value: float) -> str:
            if figure in (*IN_OWN_UNITS, "mean_score"):
                return f"{value:,.4g}"
            return number(value) if figure in (*GAPS, "auroc") else percent(value)

        name, finding = _NAMES[figure].format(of=of, at=at), FINDINGS[move.finding]
        return Line(name, shown(move.before), shown(move.now), finding, move.finding == "moved")


def in_order(box: Box, drift: DriftReport | None, verdict: Verdict | None) -> dict[str, Box]:
    """The gravest first. Drift was asked about, so only a missed budget goes before it."""
    if not drift:
        return {"verdict": box}
    if verdict and not verdict.met:
        return {"verdict": box, "moved": drift.box()}
    return {"moved": drift.box(), "verdict": box}


def _gravest_first(move: JudgedMove) -> tuple[int, float]:
    return list(FINDINGS).index(move.finding), -move.size
