"""`tensoratoms demo`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

CREDIT = "Photo: danielbuechele on Flickr, CC BY 2.0, as shipped with scikit-learn"
_PATCH = (12, 12, 3)
_MISSING_SHARE = 0.8


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path("demo"),
) -> None:
    """Learn Tucker and CP atoms from a photo, and restore it from a fifth of its pixels.

    Nothing is downloaded. Example: tensoratoms demo
    """
    if output.exists() and not output.is_dir():
        raise ValueError(f"{output} is a file. Name a folder with -o.")
    output.mkdir(parents=True, exist_ok=True)
    print("Learning. The first run's times include compiling the kernels, which are then kept.", flush=True)

    from sklearn.datasets import load_sample_image

    from tensoratoms.files import replacing

    photo = load_sample_image("china.jpg")
    for name, draw in (("atoms.png", _learn), ("inpainting.png", _restore)):
        figure = draw(photo, output)
        with replacing(output / name) as scratch:
            figure.savefig(scratch, dpi=110, pil_kwargs={"compress_level": 3})
    print(f"Look at {output / 'atoms.png'} and {output / 'inpainting.png'}. Then try:")
    print(f"  tensoratoms report {output / 'cp.npz'} -o {output / 'report.html'}")


def _learn(photo: Any, output: Path) -> Any:
    import tensoratoms as ta
    from tensoratoms.report.showcase import atoms_picture

    patches = ta.open(photo[None], patch=_PATCH, n_patches=20_000)
    grid = ta.patches(photo, _PATCH, stride=4)
    models = {
        "tucker": (
            "Tucker: every product of a row, a column and a colour",
            ta.OnlineTucker((6, 6, 3), random_state=0),
        ),
        "cp": (
            "Nonnegative CP with sparse codes: a shape times a colour",
            ta.OnlineCP(54, merge=[(0, 1)], alpha=0.3, max_epochs=2, random_state=0),
        ),
    }
    rows = []
    for name, (heading, model) in models.items():
        start = perf_counter()
        model.fit(patches)
        seconds, count = perf_counter() - start, model.usage_.size
        model.save(output / f"{name}.npz")
        rebuilt = grid.reassemble(model.stream(grid, "reconstruction"))
        quality = f"{_psnr(rebuilt, photo):.1f} dB"
        print(
            f"{type(model).__name__}: {count} atoms from {len(patches):,} patches, {seconds:.2f} s, {quality}"
        )
        rows.append((heading, model, f"The photo rebuilt from {count} atoms: {quality}", rebuilt))
    return atoms_picture(rows, CREDIT)


def _restore(photo: Any, output: Path) -> Any:
    import numpy as np

    import tensoratoms as ta
    from tensoratoms.report.showcase import side_by_side

    photo = photo[20:320, 40:340]
    missing = np.random.default_rng(0).random(photo.shape[:2]) < _MISSING_SHARE
    damaged = np.where(missing[..., None], 0, photo)
    start = perf_counter()
    restored = ta.inpaint(damaged, missing, channel_axis=-1)
    quality = f"{_psnr(restored, photo):.1f} dB"
    print(
        f"Inpainting: {_MISSING_SHARE:.0%} of the pixels restored, {perf_counter() - start:.2f} s, {quality}"
    )
    titles = (
        f"{_MISSING_SHARE:.0%} of the pixels missing",
        f"Restored from the rest: {quality}",
        "The original",
    )
    return side_by_side(dict(zip(titles, (damaged, restored, photo), strict=True)), CREDIT)


def _psnr(estimate: Any, photo: Any) -> float:
    import numpy as np

    return float(10 * np.log10(255**2 / np.mean(np.square(np.clip(estimate, 0, 255) - photo.astype(float)))))
