from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import FILE_FORMAT, Config, Data, Overwrite, with_flags
from fairshift.errors import InputError

_FLAGS = "subject", "drop", "categorical", "missing", *FILE_FORMAT


@with_flags(*_FLAGS)
def schema(
    data: Data = None,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE.yaml", help="Where the draft goes.")],
    config: Config = None,
    overwrite: Overwrite = False,
    settings: dict[str, Any],
) -> None:
    """Draft a table's public columns, ranges and values, for --schema."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out must name a .yaml file, not {out}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")

    from fairshift.datasets.folders import site_files
    from fairshift.datasets.presets import PRESETS
    from fairshift.plan import read_yaml, validated
    from fairshift.settings import Settings
    from fairshift.sites.by_schema import expected_columns
    from fairshift.sites.drafting import draft
    from fairshift.sites.loading import require_known_drops
    from fairshift.storage import write_text
    from fairshift.tables.columns import MissingRule
    from fairshift.tables.files import read_table, tidy

    # A run's config may name the very schema that is to be drafted.
    stored = read_yaml(config) if config else {}
    values = {key: stored[key] for key in ("data", *_FLAGS) if key in stored} | settings
    values |= {"data": data} if data else {}
    if not values.get("data"):
        raise InputError("Give the files to draft a schema from, or a preset.")
    told = validated(Settings, values)
    origins = site_files(told.data)
    marked = map(MissingRule, told.missing)
    # Of several files, only some may have a column to drop.
    dropped = told.drop if len(origins) == 1 else ()
    needed = [*dropped, *told.categorical, *marked, *filter(None, [told.subject])]
    frames = {
        origin: tidy(PRESETS[origin].read(), needed, origin)
        if origin in PRESETS
        else read_table(Path(origin).expanduser(), needed, told, expected_columns(told))
        for origin in origins
    }
    require_known_drops(told, [name for frame in frames.values() for name in frame.columns])
    text, notes = draft(frames, told)
    write_text(out, text)
    print(*notes, f"Wrote {out}. It comes from the rows, so read it before you share it.", sep="\n")
