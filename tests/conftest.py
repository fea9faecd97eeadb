import os
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
from browser import browse  # noqa: F401  (a fixture)
from hypothesis import HealthCheck, settings

from tensoratoms.cli import main

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which are not part of the repository."""
    folder = Path(os.environ.get("TENSORATOMS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set TENSORATOMS_DATA to the folder of real data sets")
    return folder


@pytest.fixture
def run(capsys):
    """Run the command line in this process; gives its `code`, `out` and `err`."""

    def command(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code or 0, out=out, err=err)

    return command
