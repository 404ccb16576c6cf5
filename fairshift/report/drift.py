"""What has moved since a run or an earlier audit, in words and as a table."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from fairshift.metrics.moves import JudgedMove
from fairshift.report.advice import Advice, Box
from fairshift.report.charts import Chart, Point, Series
from fairshift.report.names import GroupNames
from fairshift.report.wording import capitalized, counted, percent, quoted, several
from fairshift.results.results import Drift
from fairshift.results.verdict import Verdict

MOST_LISTED, MOST_SAID = 10, 3
FINDINGS = {"moved": "moved", "slight": "moved slightly", "steady": "within chance"}
_PARTS = {
    "The model": ("selection_rate", "scores_from", "mean_score", "base_rate", "accuracy"),
    "Groups": ("group_selection_rate", "group_share"),
    "Sites": ("site_selection_rate",),
    "Inputs": ("input_mean", "input_blank", "input_share"),
}
_DECISIONS = "selection_rate", "group_selection_rate", "site_selection_rate"
_NAMES = {
    "selection_rate": "share selected",
    "scores_from": "share that scores {at:.3g} or more",
    "mean_score": "mean score",
    "base_rate": "share truly positive",
    "accuracy": "accuracy",
    "group_selection_rate": "share of {of} selected",
    "group_share": "share of the rows in {of}",
    "site_selection_rate": "share selected at {of}",
    "input_mean": "mean of {of}",
    "input_blank": "share of {of} that is blank",
    "input_share": "share of {of} that is {at}",
}


class Line(NamedTuple):
    name: str
    before: str
    now: str
    finding: str
    moved: bool


@dataclass(frozen=True)
class DriftReport:
    stored: Drift
    names: GroupNames

    @property
    def since(self) -> str:
        kind = "audit" if self.stored.kind == "audit" else "run"
        return f"the {kind} {quoted(Path(self.stored.against).name)}"

    @property
    def basis(self) -> str:
        rows = counted(self.stored.rows, "test row" if self.stored.kind == "run" else "row")
        held_out = several(list(map(quoted, self.stored.held_out)))
        text = f"“Before” is of the {rows} of {self.since}"
        if held_out:
            text += f", from {held_out}"
        return f"{text}; for inputs, of its training rows." if self._moves("Inputs") else f"{text}."

    def parts(self) -> dict[str, list[Line]]:
        """Of many lines, those that moved most."""
        found = {}
        for part in _PARTS:
            moves = self._moves(part)
            if len(moves) > MOST_LISTED:
                part = f"{part}: the {MOST_LISTED} of {len(moves):,} metrics that moved most"
                moves = sorted(moves, key=_gravest_first)[:MOST_LISTED]
            if moves:
                found[part] = list(map(self._line, moves))
        return found

    def box(self) -> Box:
        moved = {
            part: sorted((m for m in self._moves(part) if m.finding == "moved"), key=_gravest_first)
            for part in _PARTS
        }
        selected = self._said([self.stored.moves[0]])
        if not self.stored.moved:
            finding = (
                f"{_sentence(selected)} No metric differs both clearly and by enough to matter."
            )
            slight = any(move.finding == "slight" for move in self.stored.moves)
            return Box(
                f"{'Little' if slight else 'Nothing'} has moved since {self.since}",
                finding,
                warns=False,
            )
        outputs = [m for part in ("The model", "Groups", "Sites") for m in moved[part]]
        decided = [m for m in outputs if m.figure in _DECISIONS]
        others = [m for m in outputs if m not in decided]
        inputs = moved["Inputs"][:MOST_SAID]
        leading = [*decided[:2], *others][:MOST_SAID] or inputs
        what = "The decisions" if decided else "The metrics" if others else "The inputs"
        finding = _sentence(self._said(leading))
        if not decided:
            finding += f" The decisions have not: {selected}."
        cause = f"{self._said(inputs)}." if inputs and outputs else ""
        return Box(f"{what} have moved since {self.since}", finding, advice=Advice(cause))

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

    def _moves(self, part: str) -> list[JudgedMove]:
        moves = self.stored.moves
        return [move for figure in _PARTS[part] for move in moves if move.figure == figure]

    def _line(self, move: JudgedMove) -> Line:
        figure, of, at = move.figure, move.of, move.at
        if figure == "input_share":
            at = "rare or new" if at is None else quoted(str(at))
        of = (self.names.quoted if figure in _PARTS["Groups"] else quoted)(of or "")
        shown = "{:,.4g}".format if figure in ("input_mean", "mean_score") else percent
        before, now, finding = shown(move.before), shown(move.now), move.finding
        return Line(
            _NAMES[figure].format(of=of, at=at), before, now, FINDINGS[finding], finding == "moved"
        )

    def _said(self, moves: list[JudgedMove]) -> str:
        lines = map(self._line, moves)
        return "; ".join(f"the {one.name} went from {one.before} to {one.now}" for one in lines)


def in_order(box: Box, drift: DriftReport | None, verdict: Verdict | None) -> dict[str, Box]:
    """The gravest first. Drift was asked about, so only a missed budget goes before it."""
    if not drift:
        return {"verdict": box}
    if verdict and not verdict.met:
        return {"verdict": box, "moved": drift.box()}
    return {"moved": drift.box(), "verdict": box}


def _gravest_first(move: JudgedMove) -> tuple[int, float]:
    return list(FINDINGS).index(move.finding), -move.size


def _sentence(text: str) -> str:
    return f"{capitalized(text)}."
