"""Still pictures, read with their bit depth, alpha, orientation and colour profile."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from tensoratoms.files import PathLike
from tensoratoms.io.stored import COLOR, StoredArray, X, Y, check_size, decoding, loaded, require
from tensoratoms.io.tiff import tifffile

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm", *TIFF_SUFFIXES)
_ORIENTATION = 0x0112


@dataclass(frozen=True, eq=False)
class Image:
    """A picture. Use `dataclasses.replace(image, pixels=...)` to write new pixels with the rest unchanged.

    Attributes
    ----------
    pixels : ndarray of shape (height, width) or (height, width, channels)
        Upright, as a viewer shows them, in the file's own type. With `has_alpha` the last channel is alpha.
    icc_profile, exif : bytes or None
        The EXIF orientation has been applied to the pixels, and is no longer in `exif`.
    """

    pixels: np.ndarray
    has_alpha: bool = False
    icc_profile: bytes | None = None
    exif: bytes | None = None
    dpi: tuple[float, float] | None = None


def read_image(path: PathLike) -> Image:
    """Read a PNG, JPEG, TIFF, BMP, WebP or PNM picture. A palette is expanded to its colours."""
    path = Path(path)
    with decoding(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            return _read_tiff(path)
        with _opened(path) as file:
            mode, dtype = _layout(path, file)
            if dtype == np.uint16 and mode != "I;16":  # Pillow would drop the low byte.
                pixels = require("imagecodecs", "A 16-bit colour PNG").png_decode(path.read_bytes())
            else:
                pixels = np.array(file if mode in (file.mode, "I;16") else file.convert(mode), dtype)
            exif = _exif(file)
            pixels = _upright(pixels, exif.pop(_ORIENTATION, 1))
            profile = None if file.mode == "CMYK" else file.info.get("icc_profile")
            return Image(pixels, "A" in mode, profile, exif.tobytes() if exif else None, file.info.get("dpi"))


def open_image(path: Path, key: str | None) -> StoredArray:
    with _opened(path) as file:
        if file.format in ("PNG", "WEBP") and file.is_animated:
            raise ValueError(f"{path} is an animation. Convert it to a video or a TIFF stack.")
        mode, dtype = _layout(path, file)
        shape = file.size if _exif(file).get(_ORIENTATION, 1) in (5, 6, 7, 8) else file.size[::-1]
    channels = PIL.Image.getmodebands(mode)
    shape, axes = ((*shape, channels), (Y, X, COLOR)) if channels > 1 else (shape, (Y, X))
    return loaded(shape, dtype, lambda: read_image(path).pixels, axes=axes, sample_axis=None)


def _opened(path: Path) -> Any:
    try:
        return PIL.Image.open(path)
    except PIL.Image.DecompressionBombError as error:
        limit = 2 * (PIL.Image.MAX_IMAGE_PIXELS or 0)
        raise ValueError(
            f"{path} claims more than {limit:,} pixels, the limit for this format. If it really is that "
            "large, convert it to TIFF."
        ) from error


def _layout(path: Path, file: Any) -> tuple[str, type]:
    """The Pillow mode and the type that lose nothing of this file, from its header alone."""
    if file.mode == "F":
        return "F", np.float32
    if file.mode.startswith("I"):
        return "I;16", np.uint16
    mode = "L" if file.mode in ("1", "L", "LA") else "RGB"
    mode += "A" if file.has_transparency_data else ""
    if file.format != "PNG":
        return mode, np.uint8
    with path.open("rb") as raw:
        depth, color_type = raw.read(26)[24:]
    return "LA" if color_type == 4 else mode, np.uint16 if depth == 16 else np.uint8


def _exif(file: Any) -> Any:
    """Unlike `getexif`, this never decodes a PNG, and so agrees before and after decoding."""
    exif = PIL.Image.Exif()
    exif.load(file.info.get("exif", b""))
    return exif


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    rows, columns = -1 if orientation in (3, 4, 7, 8) else 1, -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::rows, ::columns])


def _read_tiff(path: Path) -> Image:
    with tifffile().TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        if series.axes not in ("YX", "YXS", "SYX"):
            raise ValueError(f"{path} is a stack of shape {series.shape}, not one picture.")
        check_size(path, series.shape, series.dtype)
        pixels = np.moveaxis(series.asarray(), 0, -1) if series.axes == "SYX" else series.asarray()
        if page.photometric.name == "PALETTE":
            pixels = (page.colormap.T >> 8).astype(np.uint8)[pixels]
        elif page.photometric.name == "MINISWHITE" and pixels.dtype.kind in "bu":
            pixels = ~pixels
        has_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] in (1, 2)
        dpi = page.get_resolution("inch") if page.resolutionunit in (2, 3) else None
        return Image(
            _upright(pixels, page.tags.valueof(_ORIENTATION, 1)), has_alpha, page.iccprofile, None, dpi
        )
