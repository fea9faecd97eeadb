from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

THEMES = [
    "market stock price trade bank share",
    "football goal team coach league match",
    "doctor nurse clinic patient vaccine ward",
]
EVENTS = {
    "2021-03": "volcano ash lava eruption crater island",
    "2022-08": "comet orbit telescope tail skywatch perihelion",
}


@pytest.fixture(scope="session")
def news():
    """Three years of texts on three themes, and two events of twenty texts, in random order."""
    rng = np.random.default_rng(0)
    filler = [f"filler{number}" for number in range(150)]

    def text(words):
        return " ".join([*rng.choice(words.split(), 4, replace=False), "the", *rng.choice(filler, 3)])

    rows = [
        (text(THEMES[row % 3]), pd.Timestamp("2020-01-01") + pd.Timedelta(days=row)) for row in range(1090)
    ]
    for month, words in EVENTS.items():
        rows += [(text(words), pd.Timestamp(f"{month}-{5 + day}")) for day in range(20)]
    table = pd.DataFrame(rows, columns=["text", "date"]).sample(frac=1, random_state=0, ignore_index=True)
    return SimpleNamespace(
        table=table, texts=table["text"], dates=table["date"], themes=THEMES, events=EVENTS
    )
