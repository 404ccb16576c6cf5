"""A GAN is trained once for a set of source rows. Its checkpoints and its output are cached."""

import hashlib
import math
from pathlib import Path

import safetensors
import safetensors.numpy
from filelock import FileLock

from fairshift import seeds
from fairshift.central.torch_state import restore, snapshot
from fairshift.central.translators.gan import Gan
from fairshift.central.translators.recipe import Recipe
from fairshift.central.translators.task import Task, Translator
from fairshift.central.translators.translated import Translated, chunks, write_translated
from fairshift.datasets.presets import cache_folder
from fairshift.errors import InputError, RunError
from fairshift.methods import import_object
from fairshift.models.classifier import seeded
from fairshift.packing import pack, unpack
from fairshift.runs.provenance import code_stamp
from fairshift.storage import write_bytes

VERSION = 1
"""Raise it when the same rows and settings would give other translations."""


def translations(
    gan: str, recipe: Recipe, tasks: list[Task], *, keep_categories: bool
) -> list[Translator]:
    """The training rows under each task's map. `gan` is the import path of a `Gan`."""
    root = cache_folder() / "translators"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = root / _key(gan, recipe, tasks[-1])
    maps: list[Translator] = []
    for task in tasks:
        path = folder / f"{task.name}.npy"
        with FileLock(folder / "lock"):
            if not path.exists():
                with seeded(seeds.derive(task.sources.settings.seed, "translator", task.name)):
                    translator = import_object(gan)(task, recipe)
                _train(translator, path.with_suffix(".safetensors"))
                write_translated(translator, path)
        try:
            maps.append(Translated(task, path, keep_categories=keep_categories))
        except (ValueError, EOFError) as error:
            raise _damaged(path, error) from None
    return maps


def _key(gan: str, recipe: Recipe, task: Task) -> str:
    sources = task.sources
    code = gan if gan.startswith("fairshift.") else gan + code_stamp(gan).digest
    about = VERSION, code, recipe.model_dump(), task.layout, sources.settings.seed
    digest = hashlib.blake2b(repr((*about, len(sources.names))).encode(), digest_size=16)
    digest.update(sources.domains.tobytes() + sources.cells.tobytes())
    digest.update(b"" if sources.weights is None else sources.weights.tobytes())
    for positions in chunks(task):
        for array in sources.features.take(sources.rows[positions]):
            digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()


def _train(gan: Gan, checkpoint: Path) -> None:
    done = 0
    if checkpoint.exists():
        try:
            with safetensors.safe_open(checkpoint, "np") as file:
                stored = unpack(file.metadata()["json"], safetensors.numpy.load_file(checkpoint))
        except safetensors.SafetensorError as error:
            raise _damaged(checkpoint, error) from None
        restore(stored, gan, *gan.optimizers)
        done = stored["step"]
    for step, loss in gan.learn(done):
        if not math.isfinite(loss):
            raise RunError(
                f"A translator diverged by step {step}. Try a lower translator_learning_rate."
            )
        text, arrays = pack(snapshot(gan, *gan.optimizers) | {"step": step})
        write_bytes(checkpoint, safetensors.numpy.save(arrays, {"json": text}))
        steps, name = gan.recipe.translator_steps, gan.task.name
        gan.task.sources.report({"translator_step": step, "of": steps, "loss": loss, "map": name})


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged ({error}). Delete its folder, and run again.")
