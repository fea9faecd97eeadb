"""What `inpaint` and `denoise` share: their options, and a file that is written back as it came."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.options import Quality

Input = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", show_default=False, help="A picture, a video, or an array such as a cube."
    ),
]
Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="FILE", help="A picture, a video, or a .npy, .tif or .nc file."),
]
Effort = Annotated[Quality, typer.Option(help="Each step up takes about three times as long.")]
ChannelAxis = Annotated[
    int | None,
    typer.Option(
        metavar="AXIS", help="The axis of colours or bands, if the file does not mark it: -1 is the last."
    ),
]

LOSSY_SUFFIXES = (".jpg", ".jpeg", ".mp4", ".mov")


@dataclass(frozen=True)
class Subject:
    """The contents of a file. `values` leaves out a picture's alpha channel."""

    path: Path
    values: Any
    channel_axis: int | None
    picture: Any = None
    axes: Any = None

    @classmethod
    def read(cls, path: Path, key: str | None = None, channel_axis: int | None = None) -> "Subject":
        from tensoratoms.io.image import IMAGE_SUFFIXES, TIFF_SUFFIXES, read_image
        from tensoratoms.io.opening import read_array
        from tensoratoms.io.readers import open_stored

        suffix = path.suffix.lower()
        is_picture = suffix in IMAGE_SUFFIXES and channel_axis in (None, -1, 2)
        if is_picture and suffix in TIFF_SUFFIXES and path.is_file():
            is_picture = [axis.kind for axis in open_stored(path, key).axes] in (
                ["space"] * 2,
                ["space", "space", "color"],
            )
        if is_picture and path.is_file():
            picture = read_image(path)
            values = picture.pixels[..., :-1] if picture.has_alpha else picture.pixels
            return cls(path, values, -1 if values.ndim == 3 else None, picture)
        values, axes = read_array(path, key)
        marked = [place for place, axis in enumerate(axes) if axis.kind in ("color", "spectrum", "category")]
        if channel_axis is None and marked and values.ndim > 2:
            channel_axis = marked[-1]
        return cls(path, values, channel_axis, axes=axes)

    @property
    def alpha(self) -> Any:
        return self.picture.pixels[..., -1] if self.picture and self.picture.has_alpha else None

    def describe(self, mask_shape: tuple[int, ...] = ()) -> str:
        """How the axes are taken, such as "12 frames of 640x480 pixels, 3 channels"."""
        from tensoratoms.tasks.restoration.layout import Layout

        layout = Layout.of(self.values.shape, self.channel_axis, mask_shape)
        rows, frames, channels, columns = layout.view(self.values).shape
        size = f"{frames} frames of " * (frames > 1) + f"{columns}x{rows} pixels"
        return size + f", {channels} channels" * (channels > 1)

    def check_output(self, output: Path) -> None:
        """Refuse, before the work, a format that cannot hold the result."""
        from tensoratoms.io.image_writing import check_writable
        from tensoratoms.io.writing import check_array_suffix

        kind = self._kind_of(output)
        if kind == "picture":
            check_writable(output, self._picture_of(self.values))
        elif kind == "video":
            deep = self.values.dtype == "uint16" and output.suffix.lower() in (".mkv", ".avi")
            if self.values.shape[3:] not in ((), (3,)) or not (deep or self.values.dtype == "uint8"):
                raise ValueError(
                    f"{output} cannot hold {self.describe()} in {self.values.dtype}. Write a .tif file."
                )
        else:
            check_array_suffix(output)

    def write(self, output: Path, values: Any, opaque: bool = False) -> None:
        from tensoratoms.io.image_writing import write_image
        from tensoratoms.io.video import VIDEO_SUFFIXES, frame_rate, write_video
        from tensoratoms.io.writing import write_array

        kind = self._kind_of(output)
        if kind == "picture":
            write_image(output, self._picture_of(values, opaque))
        elif kind == "video":
            write_video(
                output, values, frame_rate(self.path) if self.path.suffix.lower() in VIDEO_SUFFIXES else 25
            )
        else:
            write_array(
                output, self._picture_of(values, opaque).pixels if self.picture else values, self.axes
            )

    def _kind_of(self, output: Path) -> str:
        from tensoratoms.io.image import IMAGE_SUFFIXES, TIFF_SUFFIXES
        from tensoratoms.io.video import VIDEO_SUFFIXES

        suffix, shape = output.suffix.lower(), self.values.shape
        still = bool(self.picture) or len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
        if suffix in TIFF_SUFFIXES:
            return "picture" if self.picture else "array"
        if suffix in (VIDEO_SUFFIXES if still else IMAGE_SUFFIXES):
            raise ValueError(f"{output} cannot hold {self.describe()}. Write a .tif or .npy file.")
        return "picture" if suffix in IMAGE_SUFFIXES else "video" if suffix in VIDEO_SUFFIXES else "array"

    def _picture_of(self, values: Any, opaque: bool = False) -> Any:
        import numpy as np

        from tensoratoms.io.image import Image

        if self.picture is None:
            return Image(values, has_alpha=values.shape[2:] in ((2,), (4,)))
        if (alpha := self.alpha) is not None:
            full = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1
            values = np.dstack([values, np.full_like(alpha, full) if opaque else alpha])
        return replace(self.picture, pixels=values)
