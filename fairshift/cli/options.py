"""The flags that stand for settings, each declared once for all the commands that take it."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
import yaml
from typer.core import TyperCommand, TyperGroup

from fairshift.errors import InputError, pasteable, suggest

Command = Callable[..., None]
Wrapped = TypeVar("Wrapped", bound=Callable[..., Any])

Data = Annotated[
    list[str] | None,
    typer.Argument(
        help="A preset, one file, or a file for each site, or their folder.", show_default=False
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where results go. By default, a new folder under runs/."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE.yaml", help="Settings from a file.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is in --out.")]

_FLAGS: dict[str, dict[str, tuple[Any, str, str]]] = {
    "Columns": {
        "label": (str, "COL", "The outcome; grade:10 cuts a number."),
        "positive": (list[str], "VALUE", "The outcome's value that counts as 1. May repeat."),
        "negative": (list[str], "VALUE", "Its value that counts as 0, if several do. May repeat."),
        "favourable": (str, "VALUE", "The outcome that people want, if it is not the positive."),
        "sensitive": (list[str], "COL", "The groups; age:25,60 cuts numbers. Repeat to intersect."),
        "use_sensitive": (bool, "", "Also give the attribute to the model."),
        "subject": (str, "COL", "Rows of one person stay on one side of every split."),
        "weight": (str, "COL", "How much each row counts, such as a survey weight."),
        "drop": (list[str], "COL", "Not an input. May repeat."),
        "categorical": (list[str], "COL", "Numbers that are codes. May repeat."),
        "missing": (list[str], "COL=VALUE", "A value that stands for a blank. May repeat."),
        "image": (str, "COL", "The file is a manifest, and this column holds image paths."),
        "backbone": (str, "NAME", "A pretrained network for --image: resnet18, or a folder."),
    },
    "Sites": {
        "site": (str, "COL", "Sites from a column; takes cut points too."),
        "clients": (int, "N", "Simulated sites."),
        "partition": (str, "KIND", "iid or dirichlet:ALPHA, for --clients."),
        "rotate": (str, "0,15,30", "Sites by the rotation of images."),
        "hold_out": (list[str], "SITE", "Never trained on; it is the test set. May repeat."),
    },
    "Training": {
        "method": (str, "NAME", "wfds, rule, fedavg, fatdm and others; or module:Class."),
        "budget": (
            str,
            "KIND=GAP",
            "The largest dp, eopp, fpr or eo gap to accept, or the least ratio.",
        ),
        "each_site": (bool, "", "A rule and a verdict for every site."),
        "select": (float, "SHARE", "Select this share of people."),
        "confidence": (float, "P", "Make the budget hold for new people with this probability."),
        "min_group": (int, "N", "Smaller groups steer neither the rule nor the verdict."),
        "engine": (str, "NAME", "flower, or stacked for speed in one process."),
        "rounds": (int, "N", "Federated rounds."),
        "seed": (int, "N", "Decides the sites, the splits and every draw."),
        "folds": (int, "K", "Score every row once, by cross-validation."),
        "split": (str, "COL", "Your own train, validation and test rows."),
        "threshold": (float, "T", "The decision is score >= T."),
        "set": (list[str], "KEY=VALUE", "Any setting. May repeat."),
    },
    "Ties": {
        "lottery": (str, "COL", "Split tied scores by a hash of this column, such as an id."),
    },
    "Privacy": {
        "secure": (bool, "", "Mask what each site sends, so that the server learns only totals."),
    },
    "Differential privacy": {
        "epsilon": (float, "E", "Bounds what anyone can learn of one person. It needs a schema."),
        "delta": (float, "D", "The chance that the bound fails; 1e-6 by default."),
        "schema": (str, "FILE", "The public columns and values, from `fairshift schema`."),
    },
    "File format": {
        "encoding": (str, "NAME", "Of a text file, if not UTF-8: cp1252, utf-16, ..."),
        "decimal": (str, "MARK", "The decimal mark, . or , where the file leaves it unclear."),
        "sheet": (str, "NAME", "The sheet of a workbook."),
    },
}
EVERY_FLAG = [name for flags in _FLAGS.values() for name in flags if name != "lottery"]
"""Those of training."""
FILE_FORMAT = list(_FLAGS["File format"])
PRIVACY = [*_FLAGS["Privacy"], *_FLAGS["Differential privacy"]]
_ARGUMENTS = {"run", "data", "out", "config", "overwrite", "progress"}


class NoRepeats(TyperCommand):
    """Some flags add up, so one that silently kept only its last value would mislead."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            if times > 1 and not flag.multiple:
                raise InputError(f"{flag.opts[0]} takes one value, and was given {times} times.")
        return super().parse_args(ctx, args)


class OneSuggestion(TyperGroup):
    """For a misspelt command, some versions of Typer and Click each add their own."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands:
            raise InputError(f"There is no command '{args[0]}'. {suggest(args[0], self.commands)}")
        return super().resolve_command(ctx, args)


class CommandGroup(typer.Typer):
    """A group in which every command refuses a repeated flag."""

    def __init__(self, **options: Any) -> None:
        super().__init__(cls=OneSuggestion, **options)

    def command(self, *arguments: Any, **options: Any) -> Callable[[Wrapped], Wrapped]:
        return super().command(*arguments, cls=NoRepeats, **options)


def with_flags(*names: str) -> Callable[[Command], Command]:
    """Adds these flags to a command, which gets the ones that were given as `settings`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def collect(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            given = {name: value for name, value in flags.items() if value not in (None, [])}
            for key, value in map(_assignment, given.pop("set", [])):
                if str(given.setdefault(key, value)) != str(value):
                    raise InputError(
                        f"{key} was given twice, as {given[key]} and as {value}. Give it once; "
                        f"{pasteable('--set', 'drop=[a, b]')} gives several values in one list."
                    )
            command(**arguments, settings=given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = own + _parameters(names)
        vars(collect)["__signature__"] = inspect.Signature(parameters)
        collect.__annotations__ = {p.name: p.annotation for p in parameters}
        return collect

    return decorate


def refuse_arguments(settings: dict[str, Any]) -> None:
    if clash := sorted(_ARGUMENTS & settings.keys()):
        raise InputError(f"'{clash[0]}' is no setting, so --set cannot give it.")


def check_csv_target(out: Path, *, overwrite: bool) -> None:
    if not out.name.lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"--out must name a .csv or .csv.gz file, not {out}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")


def _parameters(names: tuple[str, ...]) -> list[inspect.Parameter]:
    parameters = []
    for panel, flags in _FLAGS.items():
        for name, (kind, metavar, text) in flags.items():
            if name in names:
                flag = name.replace("_", "-")
                spelled = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
                option = typer.Option(spelled, metavar=metavar, help=text, rich_help_panel=panel)
                parameters.append(
                    inspect.Parameter(
                        name,
                        inspect.Parameter.KEYWORD_ONLY,
                        default=None,
                        annotation=Annotated[kind | None, option],
                    )
                )
    return parameters


def _assignment(pair: str) -> tuple[str, Any]:
    """A value stays text, for its setting to read, unless it is a [list] or null."""
    key, equals, text = (part.strip() for part in pair.partition("="))
    if not (key and equals):
        raise InputError(f"Write --set KEY=VALUE, not --set {pair}.")
    try:
        value = yaml.load(text, yaml.BaseLoader) if text.startswith("[") else text
    except yaml.YAMLError:
        raise InputError(f"--set {pair} is not a list such as [a, b].") from None
    return key.replace("-", "_"), None if value == "null" else value
