"""Files that Pillow cannot write are built here from their specifications."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fairshift.datasets.pixels import decode

RAMP = np.arange(256).reshape(16, 16)
OPAQUE = np.full_like(RAMP, 65535)


def png(bands, colour_type):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = np.dstack(bands).astype(">u2").reshape(16, -1).view(np.uint8)
    # Filter 2 stores each byte's difference from the one above it.
    filtered = np.diff(rows, axis=0, prepend=np.uint8(0))
    content = zlib.compress(b"".join(b"\2" + row.tobytes() for row in filtered))
    header = struct.pack(">2I5B", 16, 16, 16, colour_type, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", content) + chunk(b"IEND", b"")
    Path("scan").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return "scan"


def tiff(bands, kind, photometric, deflate=False, **more):
    samples = np.dstack(bands).astype(kind)
    content = zlib.compress(samples.tobytes()) if deflate else samples.tobytes()
    order = ">" if kind[0] == ">" else "<"
    tags = {256: 16, 257: 16, 258: 8 * samples.itemsize, 259: 8 if deflate else 1}
    tags |= {262: photometric, 273: 8, 274: more.get("orientation", 1), 277: len(bands), 278: 16}
    tags |= {279: len(content), 284: more.get("planes", 1), 339: " uif".index(samples.dtype.kind)}
    head = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, 8 + len(content))
    entries = [struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items()]
    directory = struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)
    Path("scan").write_bytes(head + content + directory)
    return "scan"


@pytest.mark.parametrize("gain", [1, 4, 16, 257], ids=["8 bits", "10 bits", "12 bits", "16 bits"])
@pytest.mark.parametrize(
    "write",
    [
        lambda grey: png([grey], 0),
        lambda grey: png([grey] * 3, 2),
        lambda grey: png([grey, OPAQUE], 4),
        lambda grey: png([grey] * 3 + [OPAQUE], 6),
        lambda grey: tiff([grey] * 3, "<u2", 2),
        lambda grey: tiff([grey] * 3, ">u2", 2),
        lambda grey: tiff([grey] * 3, ">u2", 2, deflate=True),
        lambda grey: tiff([grey] * 3 + [OPAQUE], "<u2", 2),
        lambda grey: tiff([np.rot90(grey, 2)] * 3, "<u2", 2, orientation=3),
        lambda grey: tiff([65535 - grey], "<u2", 0),
        lambda grey: tiff([grey.max() - grey], "<u2", 0, deflate=True),
        lambda grey: tiff([1 - grey / 65535], "<f4", 0),
        lambda grey: tiff([grey * 65537], "<u4", 1),
    ],
)
def test_deep_pixels_read_alike_however_they_are_stored(write, gain):
    assert np.array_equal(decode(write(RAMP * gain), 0, 16), RAMP)


@pytest.mark.parametrize(
    ("stored", "kind", "white"), [(255 - RAMP, "u1", 0), (RAMP - 128, "i1", 1)]
)
def test_bytes_may_be_inverted_or_signed(stored, kind, white):
    assert np.array_equal(decode(tiff([stored], kind, white), 0, 16), RAMP)


def test_deep_colours_keep_their_balance():
    colours = [RAMP, RAMP.T // 2, RAMP // 4]
    path = png([16 * band for band in colours], 2)
    assert np.array_equal(decode(path, 0, 16, "RGB"), np.dstack(colours))


@pytest.mark.parametrize("mode", ["LA", "P", "RGBA", "CMYK", "LAB"])
def test_every_mode_of_8_bits_gives_its_grey(mode):
    grey = Image.fromarray(RAMP.astype(np.uint8))
    (grey.convert("RGB") if mode == "LAB" else grey).convert(mode).save("scan.tif")
    assert abs(decode("scan.tif", 0, 16) - RAMP).max() <= (mode == "LAB")


def test_deep_colours_in_planes_are_refused():
    with pytest.raises(ValueError, match="stored in planes"):
        decode(tiff([RAMP] * 3, "<u2", 2, planes=2), 0, 16)
