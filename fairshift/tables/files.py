"""Table files in and out. Cells are text, or numbers if stored as such; meaning is given later."""

import codecs
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError

from fairshift import limits
from fairshift.errors import InputError, listing
from fairshift.settings import FileFormat, Roles
from fairshift.storage import replacing
from fairshift.tables.columns import WHITE, key, matches
from fairshift.tables.delimited import JOINED_LINES, read_delimited
from fairshift.tables.frames import as_text, is_category, plain_cells, with_named_index
from fairshift.tables.header import Header
from fairshift.tables.statistical import READERS as READERS
from fairshift.tables.statistical import Expected, read_statistical
from fairshift.tables.workbooks import read_workbook
from fairshift.tables.written_numbers import LOCALISED

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
CATEGORIES = "categories"
"""In a frame's `attrs`: the keys of the columns whose type says that they hold categories."""
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]|\0\0")
_TEXT_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE, b"\x1f\x8b"
"""The last begins a gzip file."""
_FORMULA = f"(?:[\t\r]|{WHITE}*[=@+-]).*"
_SIGNED_NUMBER = " *[+-][0-9.,]*(?:[0-9][eE][+-]?[0-9]+)?%? *"


def read_table(
    path: Path,
    needed: Sequence[str],
    form: FileFormat,
    expected: Expected | None = None,
    *,
    fixed_header: bool = False,
) -> pd.DataFrame:
    """The rows under the header, which is the first line that names the `needed` columns."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and one file is needed here. Name a file in it.")
    if not path.is_file():
        hint = "Check the path." if path.suffix else "`fairshift data list` shows the presets."
        raise InputError(f"There is no file {path}. {hint}")
    header, ending = Header(needed, path.name, fixed_header), path.suffix.lower()
    roles = form if isinstance(form, Roles) else Roles(**dict(form))
    try:
        if ending in PARQUET:
            frame, localised = _read_parquet(path), False
            header.find([list(frame.columns)])
        elif ending in READERS:
            frame, localised = read_statistical(path, roles, expected or Expected()), False
            header.find([list(frame.columns)])
        elif ending in WORKBOOKS:
            frame, localised = read_workbook(path, header, form.sheet), True
        else:
            frame, separator = _read_text(path, header, form.encoding)
            localised = separator != ","
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path.name} is not {form.encoding} text. Name its encoding with --encoding: cp1252 "
            "for a CSV from Excel on Windows, utf-16 for Excel's Unicode text. It applies to "
            "every file, so if they differ, save this one as UTF-8."
        ) from None
    except PermissionError:
        raise InputError(f"{path} may not be read. Check its permissions.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        raise InputError(
            f"{path.name} is damaged, or is not what its ending says. Save it again as CSV, "
            "Parquet or Excel.",
            found=f"({error})",
        ) from None
    tidied = tidy(frame, [], path.name, roles)
    tidied.attrs |= {LOCALISED: localised, JOINED_LINES: frame.attrs.get(JOINED_LINES)}
    return tidied


def tidy(
    frame: pd.DataFrame, needed: Sequence[str], source: str, roles: Roles | None = None
) -> pd.DataFrame:
    """Plain columns under distinct, trimmed names, among them the `needed` ones."""
    limits.enforce_table(*frame.shape)
    frame = with_named_index(frame)
    Header(needed, source).find([list(frame.columns)])
    if not len(frame):
        raise InputError(f"{source} has a header and no rows.")
    columns: dict[str, pd.Series] = {}
    categories, by_cell = [], not roles or roles.reader_version > 2
    for position, (header, values) in enumerate(frame.items(), 1):
        name, cells = str(header).strip(), plain_cells(values, by_cell=by_cell)
        if not name and _is_blank(cells).all():
            continue
        name = name or f"Unnamed: {position}"
        cells = cells if cells.name == name else cells.rename(name)
        if (first := columns.setdefault(key(name), cells)) is not cells and not first.equals(cells):
            raise InputError(f"{source} has two different columns called '{name}'. Rename one.")
        categories += [key(name)] * is_category(values)
    tidied = pd.DataFrame({cells.name: cells.array for cells in columns.values()}, copy=False)
    tidied.attrs[CATEGORIES] = categories
    return tidied


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Writes text that a spreadsheet would run as a formula behind an apostrophe."""

    def guarded(cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        text = as_text(cells)
        formulas = matches(text, _FORMULA) & ~matches(text, _SIGNED_NUMBER)
        return text.mask(formulas, "'" + text) if formulas.any() else text

    safe = pd.DataFrame({name: guarded(cells) for name, cells in frame.items()})
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, header=guarded(frame.columns.to_series()).tolist())


def file_stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _is_blank(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.strip() == ""


def _read_text(path: Path, header: Header, encoding: str) -> tuple[pd.DataFrame, str]:
    """No encoding mends a binary file, so its refusal must not ask for one."""
    try:
        return read_delimited(path, header, encoding)
    except (UnicodeError, InputError):
        with path.open("rb") as file:
            start = file.read(4096)
        if start.startswith(_TEXT_MARKS) or "32" in encoding or not _BINARY.search(start):
            raise
    raise InputError(
        f"{path.name} is a binary file, and its ending names no format that fairshift reads. "
        "Unpack it, save it as CSV, or give it the ending of its format: "
        f"{listing([*PARQUET[:1], *WORKBOOKS, *READERS])}."
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    shape = pyarrow.parquet.read_metadata(path)
    limits.enforce_table(shape.num_rows, shape.num_columns)
    frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    # pandas notes which columns are categories, and restores only those of words.
    noted = (shape.schema.to_arrow_schema().pandas_metadata or {}).get("columns", [])
    categories = {one["name"] for one in noted if one["pandas_type"] == "categorical"}
    frame = with_named_index(frame)
    return frame.astype({name: "category" for name in frame.columns if name in categories})
