"""Writing still pictures, in a format that keeps their bit depth, alpha and colour profile."""

import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from tensoratoms.files import PathLike, replacing
from tensoratoms.io.image import IMAGE_SUFFIXES, TIFF_SUFFIXES, Image
from tensoratoms.io.stored import require
from tensoratoms.io.tiff import tifffile


def write_image(path: PathLike, image: Image | np.ndarray) -> None:
    """Write a picture atomically, in the format of the suffix. One that cannot hold it is refused."""
    if not isinstance(image, Image):
        image = Image(image, has_alpha=image.ndim == 3 and image.shape[2] in (2, 4))
    if image.pixels.ndim == 3 and image.pixels.shape[2] == 1:
        image = replace(image, pixels=image.pixels[..., 0])
    check_writable(path, image)
    suffix = Path(path).suffix.lower()
    with replacing(path) as scratch:
        if suffix in TIFF_SUFFIXES:
            _write_tiff(scratch, image)
        elif image.pixels.dtype == np.uint16 and image.pixels.ndim == 3:
            scratch.write_bytes(_deep_png(image))
        else:
            kept = {"icc_profile": image.icc_profile, "exif": image.exif, "dpi": image.dpi}
            quality = {"quality": 95, "subsampling": 0, "lossless": True, "exact": True, "compress_level": 3}
            options: dict[str, Any] = quality | {name: value for name, value in kept.items() if value}
            PIL.Image.fromarray(image.pixels).save(scratch, **options)


def check_writable(path: PathLike, image: Image) -> None:
    """Refuse a format that would lose the picture's depth or channels. Call it before long work."""
    suffix, pixels = Path(path).suffix.lower(), image.pixels
    if suffix not in IMAGE_SUFFIXES:
        raise ValueError(f"Cannot write a picture as {path}. Use one of: {' '.join(IMAGE_SUFFIXES)}.")
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    fits_png = pixels.dtype in (np.uint8, np.uint16, np.bool_) and channels - image.has_alpha in (1, 3)
    fits_all = fits_png and pixels.dtype == np.uint8 and (not image.has_alpha or suffix == ".webp")
    if not (fits_all or (fits_png and suffix == ".png") or suffix in TIFF_SUFFIXES):
        raise ValueError(
            f"{path} cannot hold {channels} channel(s) of {pixels.dtype}{' with alpha' * image.has_alpha}. "
            f"Write a {'.png' if fits_png else '.tif'} file."
        )


def _write_tiff(path: Path, image: Image) -> None:
    channels = image.pixels.shape[2] if image.pixels.ndim == 3 else 1
    tifffile().imwrite(
        path,
        image.pixels,
        photometric="rgb" if channels - image.has_alpha == 3 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if image.has_alpha else None,
        iccprofile=image.icc_profile,
        resolution=image.dpi,
        metadata=None,
    )


def _deep_png(image: Image) -> bytes:
    """Pillow cannot write 16-bit colour, and imagecodecs writes no metadata, so its chunks are added here."""
    encoded = require("imagecodecs", "A 16-bit colour PNG").png_encode(np.ascontiguousarray(image.pixels))
    chunks = []
    if image.icc_profile:
        chunks.append(b"iCCP" + b"ICC profile\0\0" + zlib.compress(image.icc_profile))
    if image.exif:
        chunks.append(b"eXIf" + image.exif.removeprefix(b"Exif\0\0"))
    if image.dpi:
        chunks.append(b"pHYs" + struct.pack(">IIB", *(round(dots / 0.0254) for dots in image.dpi), 1))
    framed = [
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    ]
    header_end = 33  # The signature and IHDR.
    return b"".join([encoded[:header_end], *framed, encoded[header_end:]])
