"""Deliveries that a deployed site has acknowledged, and not yet made a folder of.

They wait on its disk, so that a site that is killed meanwhile still gets its folder.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors
import safetensors.numpy

from fairshift.aggregation.messages import ToNode
from fairshift.client.site_states import STATE_FOLDER, digest
from fairshift.packing import pack, unpack
from fairshift.storage import write_bytes

NEW, TRIED = ".delivery", ".tried"


class Inbox:
    def __init__(self, site_folder: Path, site: str) -> None:
        self._folder, self._prefix = site_folder / STATE_FOLDER, digest(site)

    def put(self, sent: ToNode, holdings: str) -> None:
        """`holdings` changes if the site's rows do."""
        assert sent.delivery
        text, arrays = pack(sent)
        path = self._folder / f"{self._prefix}-{digest(sent.delivery.run)}{NEW}"
        content = safetensors.numpy.save(arrays, {"json": text, "holdings": holdings})
        write_bytes(path, content, secret=True)

    def waiting(self) -> list[Path]:
        return sorted(self._folder.glob(f"{self._prefix}-*"))

    @contextmanager
    def taking(self, path: Path) -> Iterator[tuple[ToNode, str]]:
        """One that has killed the process twice is not tried again."""
        tried = path.with_suffix(TRIED)
        try:
            with safetensors.safe_open(path, "np") as file:
                stored = file.metadata()
            arrays = safetensors.numpy.load(path.read_bytes())
        finally:
            if path == tried:
                path.unlink()
            else:
                path.replace(tried)
        try:
            yield ToNode.model_validate(unpack(stored["json"], arrays)), stored["holdings"]
        except Exception:
            tried.unlink(missing_ok=True)
            raise
        tried.unlink(missing_ok=True)
