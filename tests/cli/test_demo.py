import re

import numpy as np
from PIL import Image

import tensoratoms as ta


def test_the_demo_writes_its_pictures_and_models(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    result = run("demo")
    assert (result.code, result.err) == (0, "")
    assert [float(psnr) > 21 for psnr in re.findall(r"([\d.]+) dB", result.out)] == [True] * 3
    for name in ("atoms.png", "inpainting.png"):
        with Image.open(tmp_path / "demo" / name) as picture:
            assert np.asarray(picture.convert("L")).std() > 40
    assert ta.load("demo/tucker.npz").atoms().shape == (108, 12, 12, 3)
    assert run(*result.out.splitlines()[-1].split()[1:]).code == 0
    assert (tmp_path / "demo/report.html").read_text("utf-8").count('id="atom-') == 54


def test_the_demo_does_not_replace_a_file(tmp_path, run):
    (tmp_path / "notes").write_text("kept")
    assert "Name a folder" in run("demo", "-o", tmp_path / "notes").err
    assert (tmp_path / "notes").read_text() == "kept"
