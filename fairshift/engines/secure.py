"""The sites behind masks. To the rest of the server they are one site, which holds every row."""

import json
import secrets
from collections.abc import Mapping, Set
from typing import Protocol

import numpy as np

from fairshift import limits
from fairshift.aggregation.fixed_point import OUT_OF_RANGE, from_words, word_count
from fairshift.aggregation.identity import Keyring
from fairshift.aggregation.masks import CHECK_WORDS, Masker, Offer, unmask
from fairshift.client.host import Host
from fairshift.client.members import Members
from fairshift.client.private import PrivateHost
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.errors import InputError, RunError, listing, one_line
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.protocol.answers import DIVERGED, Answer
from fairshift.protocol.messages import FromNode, ToNode
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import describe_absences, screen
from fairshift.protocol.sealed import COUNTS, FEDERATION, Call, Sealed
from fairshift.protocol.sealed_survey import Form, HistogramForm
from fairshift.runs.privacy import refuse_unmaskable


class Line(Protocol):
    """A way to send every site the same message."""

    one_source: bool
    failures: dict[str, str]

    def introduce(self, sent: ToNode) -> list[FromNode]:
        """Waits for every site, or fails."""

    def broadcast(self, sent: ToNode) -> list[FromNode]: ...


class LocalLine:
    """Every site in this process, with the masks that it would use on a node."""

    one_source = True
    failures: dict[str, str] = {}

    def __init__(self, host: Host | PrivateHost) -> None:
        self._members, names = Members(host), [site.name for site in host.sites]
        self._maskers = {site: Masker(Keyring.simulated(site, names), {}) for site in names}

    def broadcast(self, sent: ToNode) -> list[FromNode]:
        sealed = self._members.reply(sent, self._maskers)
        return [FromNode(sites=list(sealed), sealed=sealed)]

    introduce = broadcast


class SecureEngine:
    def __init__(self, line: Line, plan: Plan) -> None:
        refuse_unmaskable(plan)
        self.one_source = line.one_source
        self.failures: dict[str, str] = {}
        self.offers: dict[str, Offer] = {}
        """Of every member."""
        self._line, self._settings, self._plan = line, plan.settings, json.dumps(plan.flat())
        self._run, self._sequence = secrets.token_hex(16), 0

    def roll_call(self) -> list[str]:
        """Exchanges keys, for a run that has no survey."""
        self._meet(fits=0)
        return [FEDERATION]

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        outlines = {site: own.outline for site, own in self._meet(fits).items() if own.outline}
        self._require_all(outlines.keys(), {})
        form = Form.agreed(outlines, self._settings, fits)
        total = self._total(ToNode(plan=self._plan), form)
        statistics = form.read(total, outlines.values(), self._settings)
        if histograms := HistogramForm.after(form, total):
            histograms.complete(statistics, self._total(ToNode(plan=self._plan), histograms))
        if self.one_source:  # Each site has counted the rows that the whole source lacks.
            statistics.left_out = {
                why: rows // len(outlines) for why, rows in statistics.left_out.items()
            }
        return {FEDERATION: statistics}

    @property
    def keys(self) -> dict[str, str]:
        """Who made each member's identity key, by the member's own word."""
        return {site: offer.maker for site, offer in self.offers.items()}

    def count(self, shared_encoding: SharedEncoding) -> dict[str, np.ndarray]:
        sent = ToNode(plan=self._plan, shared_encoding=shared_encoding.model_dump_json())
        return {FEDERATION: self._total(sent)[COUNTS].astype(np.int64)}

    def ask(self, shared_encoding: SharedEncoding, questions: list[Question]) -> list[Answer]:
        sent = ToNode(
            plan=self._plan, shared_encoding=shared_encoding.model_dump_json(), questions=questions
        )
        total, answers = self._total(sent), []
        for at, question in enumerate(questions):
            answer = Answer(sites=[FEDERATION])
            for name in question.terms:
                if question.keeps_apart(name):
                    answer.by_site[name] = total[f"{at}/{name}"][None]
                else:
                    answer.total[name] = total[f"{at}/{name}"]
            answers.append(screen(question, [answer], {}))
            if fault := answers[-1].left_out.get(FEDERATION):
                raise RunError(
                    f"The sites' total is unsound: {fault}. Masks hide which site is at fault."
                )
        return answers

    def _meet(self, fits: int) -> dict[str, Sealed]:
        replies = self._line.introduce(ToNode(plan=self._plan, fits=fits, call=Call(run=self._run)))
        sealed = _by_site(replies)
        members = sorted(site for reply in replies for site in reply.sites)
        self.offers = {site: own.offer for site, own in sealed.items() if own.offer}
        for site in members:
            if (pinned := self.offers[site].members if site in self.offers else []) != members:
                raise InputError(
                    f"The sites are {listing(members)}, but {site} has pinned "
                    f"{one_line(listing(pinned)) or 'none'}. "
                    "A secure run takes exactly the pinned sites."
                )
        return sealed

    def _total(self, sent: ToNode, form: Form | HistogramForm | None = None) -> Arrays:
        self._sequence += 1
        sent.call = Call(run=self._run, sequence=self._sequence, offers=self.offers, form=form)
        shapes = sent.masked_terms(self._settings)
        size = CHECK_WORDS + word_count(shapes)
        remedy = "Use fewer columns or folds, a smaller model, or bins=0."
        limits.enforce(size, limits.MASKED_VALUES, "masked words in a reply", remedy)
        sealed = _by_site(self._line.broadcast(sent))
        sound = {
            site: own.words
            for site, own in sealed.items()
            if own.words is not None and own.words.dtype == np.uint64 and own.words.shape == (size,)
        }
        self._require_all(sound.keys(), sealed)
        return from_words(shapes, unmask(sound[site] for site in self.offers))

    def _require_all(self, heard: Set[str], sealed: Mapping[str, Sealed]) -> None:
        """Asking the others again without a site would give its terms away by subtraction."""
        reasons = self._line.failures | {site: own.refusal for site, own in sealed.items()}
        absent = {
            site: one_line(reasons.get(site) or "it sent no sound reply")
            for site in self.offers.keys() - heard
        }
        if not absent:
            return
        remedy = "Once all are ready, go on with --resume."
        if {DIVERGED, OUT_OF_RANGE} & {*absent.values()}:
            remedy = "Try a lower learning_rate, or mark numbers beyond 1e38 with --missing."
        raise RunError(
            f"A secure run needs every site, and stops without {describe_absences(absent)}. "
            + remedy
        )


def _by_site(replies: list[FromNode]) -> dict[str, Sealed]:
    sealed = {site: own for reply in replies for site, own in reply.sealed.items()}
    return dict(sorted(sealed.items()))
