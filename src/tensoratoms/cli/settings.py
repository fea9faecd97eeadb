"""The options that say what dictionary to learn."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from tensoratoms.cli.options import Jobs, given, numbers, option


@dataclass(frozen=True)
class Settings:
    """The estimator's settings, apart from its rank. One that is not given keeps the estimator's default."""

    constraint: Annotated[
        str | None,
        option(
            "KIND",
            "none, nonnegative, orthogonal or fixed; one, or one per mode. "
            "Default: none for Tucker, nonnegative for CP.",
        ),
    ] = None
    merge: Annotated[
        list[str] | None, option("AXES", "Axes of a sample that form one mode, as in 0,1. May be repeated.")
    ] = None
    center: Annotated[bool, typer.Option("--center", "--centre", help="Subtract each entry's mean.")] = False
    alpha: Annotated[float | None, option("NUMBER", "The l1 penalty on codes, relative to the data.")] = None
    sparsity: Annotated[
        str | None, option("SHARE", "Zeros in the factors, for local atoms: try 0.05. One, or one per mode.")
    ] = None
    positive_code: Annotated[
        bool | None,
        typer.Option(
            "--positive-code/--signed-code",
            show_default=False,
            help="Default: positive if all factors are nonnegative.",
        ),
    ] = None
    ridge: Annotated[float | None, option("NUMBER", "Tucker: a penalty in place of unit atoms.")] = None
    radius: Annotated[float | None, option("NUMBER", "CP: the trust radius of a step.")] = None
    init: Annotated[str | None, option("KIND", "auto, random, dct, or extreme for unmixing.")] = None
    half_life: Annotated[float | None, option("SAMPLES", "Forget old samples, for a drifting stream.")] = None
    batch_size: Annotated[str | None, option("COUNT", "Samples per step, or 'full'.")] = None
    max_epochs: Annotated[int | None, option("COUNT", "The most passes.", "--epochs", "--max-epochs")] = None
    tol: Annotated[float | None, option("NUMBER", "Stop when the error changes by less than this.")] = None
    shuffle: Annotated[
        bool | None, typer.Option("--shuffle/--in-order", show_default=False, help="Default: shuffle.")
    ] = None
    seed: Annotated[int, option("NUMBER", "The same seed gives the same model.")] = 0
    jobs: Jobs = None

    def estimator(self, kind: str, rank: Any = None) -> Any:
        """An unfitted estimator of the `kind` "tucker" or "cp"."""
        import tensoratoms as ta

        estimator = ta.OnlineTucker() if kind == "tucker" else ta.OnlineCP()
        settings = vars(self) | {
            "rank": rank,
            "merge": [_tuple(numbers(group, "--merge")) for group in self.merge] if self.merge else None,
            "sparsity": numbers(self.sparsity, "--sparsity", float),
            "batch_size": "full" if self.batch_size == "full" else numbers(self.batch_size, "--batch-size"),
            "schedule": None if self.half_life is None else ta.HalfLife(self.half_life),
            "half_life": None,
        }
        settings["random_state"], settings["n_jobs"] = settings.pop("seed"), settings.pop("jobs")
        settings = given(settings)
        if self.constraint is not None:
            kinds = [None if word == "none" else word for word in self.constraint.lower().split(",")]
            settings["constraint"] = tuple(kinds) if len(kinds) > 1 else kinds[0]
        return estimator.set_params(**settings)


def _tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
