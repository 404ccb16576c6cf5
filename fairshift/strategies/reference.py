"""WFDS's reference Q. The server draws it, so that every site smooths towards the same rows."""

from pathlib import Path

from fairshift import seeds
from fairshift.encoding.unlabelled import Unlabelled
from fairshift.packing import Arrays
from fairshift.sites.by_schema import listed_values
from fairshift.strategies.federation import Federation

PIXEL_SPREAD = 0.5


def draw_reference(reference: str, federation: Federation, round_number: int, width: int) -> Arrays:
    """A batch for each local step. `width` is that of a latent point."""
    settings = federation.settings
    random = seeds.stream(settings.seed, "reference", round_number)
    shape, codes = (settings.local_steps, settings.batch_size), None
    if reference == "latent":
        values = random.standard_normal((*shape, width))
    elif reference == "input" and settings.pixels:
        picture = 1, settings.image_size, settings.image_size
        values = random.normal(0, PIXEL_SPREAD, (*shape, *picture)).clip(-1, 1)
    elif reference == "input":
        made_up = federation.encoding.sample(random, shape)
        values, codes = made_up.values, made_up.codes
    else:
        if reference not in federation.cache:
            about = federation.encoding, settings, settings.image, settings.image_size
            reader = Unlabelled(*about, listed=listed_values(settings))
            path = Path(reference)
            federation.cache[reference] = reader.features(reader.table(reader.read(path), path))
        public = federation.cache[reference]
        values, codes = public.take(random.integers(len(public), size=shape))
    drawn = {"reference": values.astype(settings.precision)}
    return drawn if codes is None else drawn | {"reference_codes": codes}
