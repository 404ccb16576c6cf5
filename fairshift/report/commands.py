"""Commands that a reader can copy: to repeat a result, or to go on from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from fairshift.datasets.staging import STAGED
from fairshift.errors import listing, pasteable
from fairshift.plan import read_yaml
from fairshift.results.results import Results
from fairshift.runs.folder import CONFIG, STUDY
from fairshift.tables.files import file_stem

_WITHOUT_A_FLAG = {"class_weight", "set_aside", "model"}


class Command(NamedTuple):
    text: str
    needs: str = ""
    """What the reader must supply."""


@dataclass(frozen=True)
class Commands:
    """For the folder of a run, or of whichever command its `kind` names."""

    folder: Path
    kind: str
    settings: Mapping[str, object]
    sites: Collection[str]

    @classmethod
    def of(cls, folder: Path, results: Results) -> Self:
        settings = read_yaml(folder / CONFIG)
        return cls(folder.resolve(), results.kind, settings, set(results.every_site))

    def again(self, **changes: object) -> Command:
        """The same work in a new folder, with these settings changed."""
        verb, config = "train" if self.kind == "run" else self.kind, str(self.folder / CONFIG)
        if self._federation:
            words = ["deploy", self.kind, str(self._federation), "--config", config]
            return Command(_shell(words, changes), "The federation must be up.")
        if _were_frames(self.data):
            return _python(verb, [], self.data, {"config": config} | changes)
        return Command(_shell([verb, "--config", config], changes))

    def adapt(self, site: str | None = None, **changes: object) -> Command:
        """On the rows of one site, or else on those of the whole run."""
        if site and self.has_sites_in_one_table:
            site, changes = None, changes | {"each_site": True}
        if not site and len(self.data) < 2 and _were_frames(self.data):
            return _python("adapt", [repr(str(self.folder))], self.data, changes)
        at_hand = [] if self._federation or _were_frames(self.data) else self.data
        if site:
            own = [file for file in at_hand if site == file_stem(Path(file))]
            at_hand = own if len(at_hand) > 1 else []
        whose = "that site's rows" if site else "the rows to fit the rule on"
        file, needs = (at_hand[0], "") if len(at_hand) == 1 else ("FILE", f"FILE holds {whose}.")
        return Command(_shell(["adapt", str(self.folder), file], changes), needs)

    def on_these_rows(self, verb: str, *before: str, **settings: object) -> Command:
        """Another command, on the one file or frame of an audit, in the same format."""
        form = {key: self.settings.get(key) for key in ("encoding", "decimal", "sheet")}
        given = {
            key: value
            for key, value in (form | settings).items()
            if value not in (None, [], "utf-8")
        }
        if _were_frames(self.data):
            return _python(verb, list(map(repr, before)), self.data, given)
        return Command(_shell([verb, *before, *self.data], given))

    def on_recent_rows(self) -> Command:
        """For a training run."""
        if self._federation:
            return self.again()._replace(needs="The federation must be up, with recent rows.")
        each = " Give one file for each site, named as before." if self.data[1:] else ""
        needs = f"FILE holds recent rows with their outcomes, in the columns of training.{each}"
        return Command(_shell(["train", "FILE"], {"config": self.folder / CONFIG}), needs)

    def predict(self) -> Command:
        words = ["predict", str(self.folder), "FILE"]
        return Command(_shell(words, {"out": "decisions.csv"}), "FILE holds the rows to decide.")

    @property
    def data(self) -> list[str]:
        return _listed(self.settings.get("data"))

    @property
    def has_sites_in_one_table(self) -> bool:
        """A column then tells them apart, and no site has a file of its own."""
        return bool(self.settings.get("site")) and len(self.data) < 2 and not self._federation

    @property
    def _federation(self) -> Path | None:
        """A deployed run names each site's folder in place of a file."""
        places = list(map(Path, self.data))
        folders = [one for one in places if one.name in self.sites or not one.suffix]
        if folders and all(one.parent.name == "sites" for one in places):
            return folders[0].parents[1]
        return None


def repeat_study(folder: Path, data: object) -> Command:
    """In a folder beside it, since its own would reuse the runs."""
    files = _listed(data)
    study, out = str(folder / STUDY), {"out": f"{folder}-again"}
    if files and _were_frames(files):
        return _python("study", [repr(study)], files, out)
    return Command(_shell(["study", study], out))


def _listed(data: object) -> list[str]:
    if isinstance(data, list | tuple):
        return list(map(str, data))
    return [str(data)] if data else []


def _were_frames(data: Sequence[str]) -> bool:
    return all(Path(file).parent.name.startswith(STAGED) for file in data)


def _shell(words: list[str], settings: Mapping[str, object]) -> str:
    for key, value in settings.items():
        if key in _WITHOUT_A_FLAG or value is None:
            words = [*words, "--set", f"{key}={'null' if value is None else value}"]
            continue
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            words = [*words, f"--{flag}" if value else f"--no-{flag}"]
            continue
        for one in value if isinstance(value, list) else [value]:
            words = [*words, f"--{flag}", str(one)]
    return pasteable("fairshift", *words)


def _python(
    function: str, first: list[str], staged: Sequence[str], settings: Mapping[str, object]
) -> Command:
    """Frames were stored only while the command ran, so the reader gives them again."""
    sites = [Path(file).stem for file in staged]
    name, needs = "frame", "In Python, where frame is the same DataFrame."
    if sites not in ([], ["data"]):
        name = "frames"
        needs = f"In Python, where frames is the same dict of DataFrames: {listing(sites, 6)}."
    arguments = [
        *first,
        f"data={name}" if function == "adapt" else name,
        *(f"{key}={value!r}" for key, value in settings.items()),
    ]
    return Command(f"fairshift.{function}({', '.join(arguments)})", needs)
