"""The examples that need no files of the reader's own are run, and every link is followed."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("name", ["README.md", "docs/api.md", "docs/model-file.md"])
def test_python_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(ROOT / name, "python"))
    assert "assert" in code
    exec(code, {})


@pytest.mark.parametrize("module", ["cp", "tucker"])
def test_docstring_examples(module):
    result = doctest.testmod(import_module(f"tensoratoms.estimators.{module}"))
    assert result.attempted and not result.failed


def test_readme_commands(run, tmp_path, monkeypatch):
    import numpy as np
    import pandas as pd
    import tifffile
    from PIL import Image

    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    Path("movie").mkdir()
    for index in range(2):
        tifffile.imwrite(f"movie/{index}.tif", rng.integers(1000, size=(30, 16, 16), dtype=np.uint16))
    ramp = np.add.outer(np.arange(40), np.arange(40)).astype(np.uint8)
    for name, picture in {
        "damaged": ramp,
        "noisy": ramp + rng.integers(20, size=ramp.shape, dtype=np.uint8),
    }.items():
        Image.fromarray(picture).save(f"{name}.png")
    Image.fromarray(np.eye(40, dtype=np.uint8) * 255).save("mask.png")
    np.save("cube.npy", np.where(rng.random((9, 8, 7)) < 0.2, np.nan, rng.random((9, 1, 7))))
    days = pd.date_range("2020-01-01", periods=100)
    weather = pd.MultiIndex.from_product([days, ["north", "south"]], names=["date", "station"])
    pd.DataFrame({"rain": rng.random(200)}, weather).to_csv("weather.csv")
    words = [
        f"{first}{second}"
        for first in ("sun", "moon", "star", "day", "sky", "sea")
        for second in ("light", "rise", "set", "dust")
    ]
    texts = [" ".join(rng.choice(words, 4)) for _ in range(600)]
    pd.DataFrame({"date": days.repeat(6), "text": texts}).to_csv("headlines.csv", index=False)

    lines = [line for block in blocks(ROOT / "README.md", "sh") for line in block.splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("tensoratoms ")]
    assert len(commands) >= 8
    for command in commands:
        result = run(*command)
        assert result.code == 0, (command, result.err)
        assert "-o" not in command or Path(command[command.index("-o") + 1]).stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
