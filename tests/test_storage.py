import errno
from pathlib import Path

import pytest

from fairshift.storage import replacing, write_text


def test_an_error_names_the_users_file_and_leaves_no_draft():
    Path("scored.csv").mkdir()
    with pytest.raises(IsADirectoryError, match=r"^[^']*'scored.csv'$"):
        write_text(Path("scored.csv"), "rows")
    with pytest.raises(OSError, match=r"No space: 'new.csv'$"), replacing(Path("new.csv")) as draft:
        draft.touch()
        raise OSError(errno.ENOSPC, "No space")
    assert list(Path().iterdir()) == [Path("scored.csv")]


def test_an_error_about_another_file_keeps_that_files_name():
    with pytest.raises(FileNotFoundError, match="absent"), replacing(Path("new.csv")):
        Path("absent").read_text()
