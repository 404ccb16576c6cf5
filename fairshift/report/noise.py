"""What differential privacy adds to a run's statement of privacy."""

from fairshift.report.wording import capitalized, percent, times
from fairshift.results.context import Privacy

_RELEASES = {
    "counts": "its counts of rows by group and outcome",
    "inputs": "a histogram of each column",
    "training": "one gradient in each round",
    "prices": "each group's count of decisions in each round",
    "rule": "counts of scores and decisions, to fit the rule",
    "figures": "counts of scores and decisions, for the metrics",
}


def noisy_sums(privacy: Privacy) -> str:
    return "; ".join(_RELEASES[kind] for kind in privacy.spent)


def guarantees(privacy: Privacy) -> list[str]:
    unit, is_trained = privacy.unit, "training" in privacy.spent
    tested = f"A test {unit} counts only in the metrics. " if is_trained else ""
    return [
        f"Differential privacy with ε = {privacy.epsilon:g} and δ = {privacy.delta:g}: "
        f"adding or removing one {unit} at one site changes the chance of any outcome by at most a "
        f"factor of e^ε, {times(privacy.epsilon or 0)}, plus δ. That covers the sites' answers, "
        "the model and this report.",
        f"{tested}Every metric and count here carries noise, and the intervals allow for it.",
    ]


def spending(privacy: Privacy) -> list[list[str]]:
    """Where one row's or person's privacy budget went, under a row of headers."""
    part, whose = ("train", "training ") if "training" in privacy.spent else ("test", "")
    rows = [
        [capitalized(_RELEASES[kind].removeprefix("its ")), percent(own[part])]
        for kind, own in privacy.spent.items()
        if own[part]
    ]
    return [[f"What a {whose}{privacy.unit}'s privacy budget went to", "Share"], *rows]


def limits(privacy: Privacy) -> list[str]:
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
