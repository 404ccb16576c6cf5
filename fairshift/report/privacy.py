"""What left each site and what was guaranteed, in words for a privacy officer."""

from dataclasses import dataclass, field

from fairshift.errors import listing
from fairshift.report.wording import capitalized, percent, quoted, times
from fairshift.results.context import Privacy
from fairshift.results.results import Results

_SUMS = (
    "the change that its rows made to the model in each round; its counts of rows by group and "
    "outcome; sums and histograms of its columns and scores, also by group; and a "
    "checksum of its rows"
)
_SUMS_OF_GIVEN = (
    "its counts of rows and decisions by group and outcome; sums and fine histograms of its "
    "scores, also by group; and a checksum of its rows"
)
_NAMES = (
    "The names of its columns, and the names of those categories, groups and outcomes that enough "
    "people there share (10, unless the site chose another number)."
)
_UNAUDITED = "The masking code has had no outside audit."
_PERSON = (
    "No differential privacy was applied. The model and the metrics can show who was in the data, "
    "and a small group's metrics can describe one person."
)
_RELEASES = {
    "counts": "its counts of rows by group and outcome",
    "inputs": "a histogram of each column",
    "training": "one gradient in each round",
    "prices": "each group's count of decisions in each round",
    "rule": "counts of scores and decisions, to fit the rule",
    "figures": "counts of scores and decisions, for the metrics",
}


@dataclass
class Statement:
    finding: str
    left: list[str] = field(default_factory=list)
    guaranteed: list[str] = field(default_factory=list)
    not_guaranteed: list[str] = field(default_factory=list)
    spending: list[list[str]] = field(default_factory=list)


def statement(results: Results) -> Statement | None:
    """None for results that say nothing of privacy, as those of format 1."""
    if not (privacy := results.privacy):
        return None
    if privacy.of_site:
        return _of_own_folder(privacy.of_site)
    if privacy.setting == "pooled":
        finding = "All the rows were pooled on one machine, so nothing was kept at a site."
        return Statement(finding, not_guaranteed=[_PERSON])
    sums = _SUMS if results.kind == "run" else _SUMS_OF_GIVEN
    told = _masked(privacy, sums) if privacy.secure else _plain(results, sums)
    if privacy.epsilon:
        told = _with_noise(told, privacy)
    else:
        told.not_guaranteed.append(_PERSON)
    if privacy.rules_at_sites:
        _add_own_rules(told, privacy)
    if privacy.setting == "simulation":
        told.finding = (
            "This was a simulation: one machine read every site's rows, so nothing was hidden from "
            "it. The lists say what would hold with these settings in a deployment."
        )
    return told


def _of_own_folder(site: str) -> Statement:
    return Statement(
        f"This folder was made at {quoted(site)}, from its rows and the run's model. It is "
        "as confidential as those rows. The server's report says what left the site in the run.",
        not_guaranteed=[
            "Differential privacy for this site's people, even after a run with --epsilon. These "
            "metrics, a rule of the site's own and that rule's decisions carry no noise."
        ],
    )


def _add_own_rules(told: Statement, privacy: Privacy) -> None:
    if privacy.epsilon:
        told.left.append("Nothing that depends on its own decision rule.")
    else:
        told.left.append("Masked: the counts of its own rule's decisions. The rule itself stayed.")
    folders = "The folders in sites/" if privacy.setting == "simulation" else "The sites' folders"
    told.not_guaranteed.append(
        f"{folders}, and the decisions that they make. They come from raw rows, and are as "
        "confidential as those."
    )


def _with_noise(told: Statement, privacy: Privacy) -> Statement:
    """No name and no exact sum leaves, so most of what could be said without noise falls away."""
    finding = "Each site kept its file, and added noise to every number that it sent."
    how = "Masked, and with noise" if privacy.secure else "Readable by the server, with noise"
    sums = "; ".join(_RELEASES[kind] for kind in privacy.spent)
    return Statement(
        f"{told.finding} Each added noise first." if privacy.secure else finding,
        [f"{how}: {sums}.", "No name from its rows, and no checksum."],
        _guarantees(privacy) + told.guaranteed,
        _limits_of_noise(privacy) + ([_UNAUDITED] if privacy.secure else []),
        _spending(privacy),
    )


def _guarantees(privacy: Privacy) -> list[str]:
    unit, is_trained = privacy.unit, "training" in privacy.spent
    tested = f"A test {unit} counts only in the metrics. " if is_trained else ""
    return [
        f"Differential privacy with ε = {privacy.epsilon:g} and δ = {privacy.delta:g}: "
        f"adding or removing one {unit} at one site changes the chance of any outcome by at most a "
        f"factor of e^ε, {times(privacy.epsilon or 0)}, plus δ. That covers the sites' answers, "
        "the model and this report.",
        f"{tested}Every metric and count here carries noise, and the intervals allow for it.",
    ]


def _spending(privacy: Privacy) -> list[list[str]]:
    """Where one row's or person's privacy budget went, under a row of headers."""
    part, whose = ("train", "training ") if "training" in privacy.spent else ("test", "")
    rows = [
        [capitalized(_RELEASES[kind].removeprefix("its ")), percent(own[part])]
        for kind, own in privacy.spent.items()
        if own[part]
    ]
    return [[f"What a {whose}{privacy.unit}'s privacy budget went to", "Share"], *rows]


def _limits_of_noise(privacy: Privacy) -> list[str]:
    found = [
        "The same ε over several runs, or for someone who is at several sites. Their costs add up."
        if privacy.unit == "person"
        else "The same ε over several runs, or for someone who has several rows. With --subject, a "
        "person's rows at one site count as one.",
        "Secrecy of the schema and the settings, or of whether a site's file could be read.",
        "The code that adds the noise has had no outside audit.",
    ]
    if (honest := privacy.honest_sites) > 1:
        found.insert(
            0,
            f"That ε, unless {honest} sites added their share of the noise and kept it secret. If "
            f"only one did, it is {privacy.epsilon_if_one_site_is_honest:.2g}.",
        )
    return found


def _plain(results: Results, sums: str) -> Statement:
    left = [f"Readable by the server: {sums}.", _NAMES]
    if results.rule and results.rule.own_rules:
        left.append("Its own decision rule.")
    return Statement(
        "Each site kept its file. The server read what each site sent, and that can reveal rows.",
        left,
        not_guaranteed=[
            "Secrecy from the server, which could recover rows from one site's sums. "
            "With --secure it learns only totals."
        ],
    )


def _masked(privacy: Privacy, sums: str) -> Statement:
    keys = privacy.keys
    told = Statement(
        f"Each of the {len(keys)} sites kept its file, and masked every number that it sent. "
        "The server learnt only totals over all of them.",
        [f"Masked, and so meaningless by itself: {sums}.", f"Not masked: t{_NAMES[1:]}"],
        [
            f"The masks cancel only in the total of all {len(keys)} sites: "
            f"{listing(map(quoted, keys), 30)}. That is why there are no metrics by site.",
            "A site answered only if every member's key was signed as that site had pinned.",
        ],
        [
            "Secrecy of a total. If only one site has a group or a category, the total is that "
            "site's own number.",
            "Secrecy from all the other sites together, who could subtract their own terms.",
            "Safety from a server that chooses its questions to single out rows.",
            _UNAUDITED,
        ],
    )
    if borrowed := [site for site, maker in keys.items() if maker == "operator"]:
        told.finding = (
            f"This was a demonstration. The operator made the keys of {listing(borrowed)}, so the "
            "masks protect nothing from the operator."
        )
        told.guaranteed = []
    return told
