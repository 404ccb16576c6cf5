"""A backbone's weights: in the user's folder, or in the cache after one download."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from fairshift.backbones.names import SHORT_NAMES, full_name, hub_name
from fairshift.datasets.presets import cache_folder
from fairshift.errors import InputError, listing
from fairshift.storage import replacing

FILE = "model.safetensors"
REMEMBERED_FILES = 20_000


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str

    @classmethod
    def find(cls, backbone: str) -> Self:
        name = hub_name(backbone)
        path = _downloaded(name) if name else Path(full_name(backbone), FILE)
        try:
            return cls(path, file_hash(path))
        except OSError as error:
            raise InputError(
                f"The backbone must be {listing(SHORT_NAMES)}, one of timm's ResNets on the hub "
                f"such as timm/resnet101.tv_in1k, or a folder that holds {FILE}.",
                found=f"Cannot open {path} ({error.strerror}).",
            ) from None


def file_hash(path: str | Path) -> str:
    """A study's runs share a process, and do not read a file again until it has changed."""
    file = os.stat(path)
    return _file_hash(path, (file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns))


@lru_cache(REMEMBERED_FILES)
def _file_hash(path: str | Path, version: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _downloaded(name: str) -> Path:
    """A copy in our own cache, because Flower's processes have another home folder."""
    path = cache_folder() / "backbones" / name / FILE
    if path.exists():
        return path
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        fetched = hf_hub_download(name, FILE)
    except Exception as error:  # Its kinds of error change with its HTTP client.
        raise InputError(
            f"Cannot download {name} from the model hub ({type(error).__name__}). On a machine "
            f"that reaches it, save https://huggingface.co/{name}/resolve/main/{FILE} in a "
            "folder. Give that folder as --backbone or, at a deployed site, as backbone_folder."
        ) from None
    with replacing(path) as draft:
        shutil.copyfile(fetched, draft)
    return path
