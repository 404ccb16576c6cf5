"""From an image file to a square of 8-bit pixels, as a viewer would show them."""

import sys
from typing import Literal

import numpy as np
from PIL import Image, ImageFile, ImageOps
from PIL.ExifTags import Base as Tag

from fairshift import limits

UNREADABLE = OSError, ValueError, SyntaxError, Image.DecompressionBombError
"""What `decode` raises for a missing or broken file."""

_WHITE_IS_ZERO, _UNSIGNED, _SIGNED, _PLANES = 0, 1, 2, 2
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}
_CONVERT_THROUGH = {"La": "LA", "LAB": "RGB"}


def decode(path: str, angle: float, size: int, mode: Literal["L", "RGB"] = "L") -> np.ndarray:
    """Grey or colour, turned anticlockwise by `angle`. Transparency is ignored."""
    with Image.open(path) as image:
        limits.enforce(image.width * image.height, limits.IMAGE_PIXELS, "pixels", "Shrink it")
        image.draft(mode, (size, size))
        deep = _deep_pixels(image, path)
        shown = ImageOps.exif_transpose(image) if deep is None else _stretched(deep)
    if shown.mode in _CONVERT_THROUGH:
        shown = shown.convert(_CONVERT_THROUGH[shown.mode])
    small = shown.convert(mode).resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(small.rotate(angle, Image.Resampling.BILINEAR))


def _deep_pixels(image: ImageFile.ImageFile, path: str) -> np.ndarray | None:
    """The values of an image that Pillow's conversion to 8 bits would clip, cut or invert."""
    tags = dict(getattr(image, "tag_v2", {}))
    bits, kind = tags.get(Tag.BitsPerSample, (8,))[0], tags.get(Tag.SampleFormat, (_UNSIGNED,))[0]
    if image.mode in ("RGB", "RGBA"):
        if bits > 8 and tags.get(Tag.PlanarConfiguration) == _PLANES:
            raise ValueError("its 16-bit colours are stored in planes; save them interleaved")
        return _deep_colours(image, path)
    if not (image.mode.startswith(("I", "F")) or kind == _SIGNED):
        return None
    values = _upright(image)
    if image.mode == "L":
        values = values.view(np.int8)
    elif tags and (bits, kind) == (32, _UNSIGNED):
        values = values.view(np.uint32)
    values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError("some pixels are not finite")
    inverted = tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
    return values.max() - values if inverted else values


def _deep_colours(image: ImageFile.ImageFile, path: str) -> np.ndarray | None:
    """Pillow keeps the high byte of each sample. Told the other byte order, it keeps the low."""
    bands, _, depth = _raw_mode(image).partition(";")
    if depth not in _OTHER_BYTE:
        return None
    if bands == "LA":
        high, low, *_ = np.moveaxis(_read_as(path, "RGBA"), -1, 0)
    else:
        high = _upright(image)[..., :3]
        low = _read_as(path, f"{bands};{_OTHER_BYTE[depth]}")[..., :3]
    return high.astype(np.float32) * 256 + low


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """How the file lays its samples out, such as RGB;16B. It is known until the image is loaded."""
    if image.format not in ("PNG", "TIFF"):
        return image.mode
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _read_as(path: str, raw_mode: str) -> np.ndarray:
    with Image.open(path) as image:
        image.tile = [
            tile._replace(
                args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
            )
            for tile in image.tile
        ]
        return _upright(image)


def _upright(image: Image.Image) -> np.ndarray:
    return np.asarray(ImageOps.exif_transpose(image))


def _stretched(deep: np.ndarray) -> Image.Image:
    """Deep pixels rarely fill their bits, so the brightest becomes white."""
    deep = deep - min(deep.min(), 0)
    return Image.fromarray((deep * (255 / (deep.max() or 1))).round().astype(np.uint8))
