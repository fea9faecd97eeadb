"""Section 6.2.2 of the Tucker paper: inpainting with nonnegative and with free dictionaries, by rank.

This is the paper's recipe as printed: 8x8 patches, five epochs, a penalty of 0.001 on the plain sum of
squares, and no removal of the mean. The dictionary learns from the damaged image alone.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tensoratoms as ta
from benchmarks.curves import plot_path
from benchmarks.race import Result, race
from benchmarks.restoration import psnr, scattered
from tensoratoms.io.image import read_image

RANKS = (2, 4, 6, 8, 12, 16)
PENALTIES = {"the paper's penalty": 0.001, "100 times that": 0.1}
CONSTRAINTS = {"nonnegative": "nonnegative", "free": None}
SEEDS = range(3)


def paper_recipe(damaged: np.ndarray, rank: int, constraint: str | None, penalty: float) -> np.ndarray:
    # Our objective halves the sum of squares, and so the penalty.
    model = ta.OnlineTucker(
        rank, alpha=penalty / 2, scale=1, constraint=constraint, max_epochs=5, random_state=0
    )
    patches = ta.patches(damaged, (8, 8), stride=2)
    return patches.reassemble(model.fit(patches).stream(patches, "imputed"))


@race("paper-inpainting")
def paper_inpainting(data: Path) -> Iterator[Result]:
    truth = read_image(data / "images/set12/02_house.png").pixels[64:192, 64:192]
    damaged = [
        np.where(scattered(truth.shape, 0.5, seed), np.nan, truth / 255).astype(np.float32) for seed in SEEDS
    ]
    default = np.mean([psnr(255 * ta.inpaint(image), truth) for image in damaged])
    figure = Figure((8, 3.4), layout="constrained")
    panels = figure.subplots(1, len(PENALTIES), sharey=True)
    for axes, (title, penalty) in zip(panels, PENALTIES.items(), strict=True):
        for name, constraint in CONSTRAINTS.items():
            scores = [
                np.mean(
                    [psnr(255 * paper_recipe(image, rank, constraint, penalty), truth) for image in damaged]
                )
                for rank in RANKS
            ]
            axes.plot(RANKS, scores, "o-", label=name)
            yield Result(
                f"the paper's inpainting, {name} dictionary, penalty {penalty}",
                "tensoratoms' default method",
                our_quality=f"at best {max(scores):.1f} dB, at rank {RANKS[np.argmax(scores)]}",
                peer_quality=f"{default:.1f} dB",
                note=f"{scores[-1]:.1f} dB at rank {RANKS[-1]}",
            )
        axes.axhline(default, color="grey", linestyle="--", label="default method")
        axes.set(title=f"{title} ({penalty})", xlabel="rank", xticks=RANKS)
    panels[0].set_ylabel("PSNR (dB), House, 50% missing")
    panels[1].legend(frameon=False, loc="lower right")
    figure.savefig(plot_path("paper-inpainting"), dpi=110)
