"""Inpainting against OpenCV's frequency selective reconstruction (FSR), and denoising against BM3D.

The defaults were chosen on 160x160 crops of the pictures in `TUNED`, of three scikit-image colour photos,
and on frames 60 to 67 of the cockatoo. Everything else here had no part in that.
"""

import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import tensoratoms as ta
from benchmarks.race import Result, race, timed
from tensoratoms.io.image import read_image

TUNED = ("cameraman", "house", "monarch", "barbara", "boat")
SIGMA = 25


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((np.clip(image, 0, 255) - truth.astype(float)) ** 2)))


def scattered(shape: tuple[int, ...], share: float, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape) < share


def _text(shape: tuple[int, ...]) -> np.ndarray:
    page = Image.new("L", shape[::-1])
    for top in range(0, shape[0], 27):
        line = "Pack my box with five dozen liquor jugs. " * (shape[1] // 100 + 1)
        ImageDraw.Draw(page).text((-top % 50 - 50, top), line, 255, ImageFont.load_default(18))
    return np.asarray(page) > 0


def _set12(data: Path) -> dict[str, np.ndarray]:
    return {path.stem[3:]: read_image(path).pixels for path in sorted(data.glob("images/set12/*.png"))}


def _colour(data: Path) -> dict[str, np.ndarray]:
    return {path.stem: read_image(path).pixels[:384, :384] for path in sorted(data.glob("images/kodim*.png"))}


def _video(data: Path) -> dict[str, np.ndarray]:
    frames = ta.open(data / "video/cockatoo.mp4", grey=True, downsample=4).read(200, 210)
    return {"cockatoo": frames.round().astype(np.uint8)}


def _is_video(image: np.ndarray) -> bool:
    return image.ndim == 3 and image.shape[2] != 3


def _fsr(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    import cv2

    if _is_video(image):
        return np.stack([_fsr(*pair) for pair in zip(image, missing, strict=True)])
    damaged = np.ascontiguousarray(
        image[..., ::-1] if image.ndim == 3 else image
    )  # OpenCV's colours are BGR.
    restored = np.zeros_like(damaged)
    cv2.xphoto.inpaint(damaged, ~missing * np.uint8(255), restored, cv2.xphoto.INPAINT_FSR_FAST)
    restored = restored[..., ::-1] if image.ndim == 3 else restored
    restored[~missing] = image[~missing]
    return restored


def _bm3d(image: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d
    import bm4d

    method = bm4d.bm4d if _is_video(image) else bm3d.bm3d_rgb if image.ndim == 3 else bm3d.bm3d
    return 255 * method(image / 255, sigma / 255)


def _compare(
    case: str, images: dict[str, np.ndarray], damage: Callable, ours: Callable, peer: Callable, name: str
) -> Iterator[Result]:
    """One line for all the images, and one for those that had no part in choosing the defaults."""
    inputs = [damage(image) for image in images.values()]
    seconds, scores = [], []
    for method in (ours, peer):
        method(*damage(next(iter(images.values()))[:48, :48]))
        runs = [timed(lambda: method(*given), warm=False) for given in inputs]  # noqa: B023
        seconds.append([taken for taken, _ in runs])
        scores.append([psnr(result, image) for (_, result), image in zip(runs, images.values(), strict=True)])
    unseen = np.array([key not in TUNED for key in images])
    subsets = {case: np.ones(len(images), bool)}
    if not unseen.all():
        subsets[f"the {unseen.sum()} of these not tuned on"] = unseen
    for label, chosen in subsets.items():
        mine, theirs = np.array(scores)[:, chosen].mean(axis=1)
        times = np.array(seconds)[:, chosen].sum(axis=1)
        yield Result(label, name, *times, f"{mine:.2f} dB", f"{theirs:.2f} dB", f"{mine - theirs:+.2f} dB")


MASKS = {
    "50% missing": lambda shape: scattered(shape, 0.5),
    "80% missing": lambda shape: scattered(shape, 0.8),
    "text overlay": lambda shape: np.broadcast_to(_text(shape[-2:]), shape),
}


def _inpainted(label: str, images: dict[str, np.ndarray], kind: str) -> Iterator[Result]:
    def damage(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        missing, damaged = MASKS[kind](image.shape if _is_video(image) else image.shape[:2]), image.copy()
        damaged[missing] = 0
        return damaged, missing

    return _compare(f"inpaint {label}, {kind}", images, damage, ta.inpaint, _fsr, "OpenCV FSR (fast)")


@race("inpaint")
def inpaint(data: Path) -> Iterator[Result]:
    for kind in ("50% missing", "80% missing"):
        yield from _inpainted("Set12", _set12(data), kind)


@race("inpaint-kinds")
def inpaint_kinds(data: Path) -> Iterator[Result]:
    """Text, colour and video, on crops and a few frames: the peer would take many minutes on the whole."""
    grey = {name: image[:256, :256] for name, image in _set12(data).items() if name not in TUNED}
    yield from _inpainted("the top left 256x256 of the 6 untuned pictures of Set12", grey, "text overlay")
    colour = {name: photo[128:, 128:] for name, photo in _colour(data).items()}
    video = {name: frames[:6] for name, frames in _video(data).items()}
    for label, images in [
        ("rows and columns 128 to 383 of 2 colour photos", colour),
        ("frames 200 to 205 of the cockatoo, grey, at a quarter of the width", video),
    ]:
        for kind in MASKS:
            yield from _inpainted(label, images, kind)


@race("denoise")
def denoise(data: Path) -> Iterator[Result]:
    def damage(image: np.ndarray) -> tuple[np.ndarray, float]:
        return image + SIGMA * np.random.default_rng(0).standard_normal(image.shape), SIGMA

    for label, images in {
        "Set12": _set12(data),
        "colour photos": _colour(data),
        "video": _video(data),
    }.items():
        name = "bm4d" if label == "video" else "bm3d"
        yield from _compare(f"denoise {label}, sigma {SIGMA}", images, damage, ta.denoise, _bm3d, name)


def _large_photo(path: Path, shape: tuple[int, int], job: str) -> tuple[float, float]:
    """Seconds, and the peak memory of this process in GB."""
    photo = read_image(path).pixels
    ta.denoise(ta.inpaint(photo[:64, :64], scattered((64, 64), 0.5)), SIGMA)
    photo = np.pad(
        photo, [(0, shape[0] - photo.shape[0]), (0, shape[1] - photo.shape[1]), (0, 0)], "symmetric"
    )
    if job == "inpaint one scratch in":
        missing = np.zeros(shape, bool)
        missing[600:604, 500:700] = True
    else:
        missing = scattered(shape, 0.5)
    start = time.perf_counter()
    _ = ta.denoise(photo, SIGMA) if job == "denoise" else ta.inpaint(photo, missing)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@race("restore-large")
def restore_large(data: Path) -> Iterator[Result]:
    for job in ("inpaint one scratch in", "inpaint half of", "denoise"):
        for shape in ((1000, 1500), (4000, 6000)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, peak = process.submit(_large_photo, data / "images/kodim03.png", shape, job).result()
            megapixels = shape[0] * shape[1] / 1e6
            note = f"{seconds / megapixels:.2g} s per megapixel, peak memory {peak:.2f} GB"
            yield Result(f"{job} a colour photo of {megapixels:g} megapixels", "", seconds, note=note)
