from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import FILE_FORMAT, Overwrite, with_flags
from fairshift.errors import InputError


@with_flags("subject", "drop", "categorical", "missing", *FILE_FORMAT)
def schema(
    data: Annotated[str, typer.Argument(help="A file, or a preset.")],
    out: Annotated[Path, typer.Option(metavar="FILE.yaml", help="Where the draft goes.")],
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Draft a table's public columns, ranges and values, for --schema."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out must name a .yaml file, not {out}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")

    from fairshift.datasets.presets import PRESETS
    from fairshift.plan import validated
    from fairshift.settings import Settings
    from fairshift.sites.by_schema import expected_columns
    from fairshift.sites.drafting import draft
    from fairshift.storage import write_text
    from fairshift.tables.columns import MissingRule
    from fairshift.tables.files import read_table, tidy

    told = validated(Settings, settings)
    marked = map(MissingRule, told.missing)
    needed = [*told.drop, *told.categorical, *marked, *filter(None, [told.subject])]
    if data in PRESETS:
        frame = tidy(PRESETS[data].read(), needed, data)
    else:
        frame = read_table(Path(data).expanduser(), needed, told, expected_columns(told))
    text, notes = draft(frame, told, Path(data).name)
    write_text(out, text)
    print(*notes, f"Wrote {out}. It comes from the rows, so read it before you share it.", sep="\n")
