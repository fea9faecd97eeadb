"""`tensoratoms topics`: a table of dated texts in, a report and tables out."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import option, with_groups
from tensoratoms.cli.table_options import TextOptions

if TYPE_CHECKING:
    import pandas as pd

    from tensoratoms.tasks.topics import DynamicTopics


@with_groups
def topics(
    path: Annotated[
        Path, typer.Argument(metavar="TABLE", help="CSV, JSON Lines or Parquet: one text a row.")
    ],
    *,
    text: Annotated[str | None, option("COLUMN", "The texts. Default: the longest column.")] = None,
    date: Annotated[
        str | None, option("COLUMN", "Dates or years. Default: the column that is named so.")
    ] = None,
    n_topics: Annotated[int, option("N", "How many; up to half are events.", "--topics")] = 20,
    output: Annotated[Path, option("FILE.html", "The report.", "--output", "-o")] = Path("topics.html"),
    table: Annotated[Path | None, option("FILE", "Write each topic's words, kind and peak.")] = None,
    timeline: Annotated[Path | None, option("FILE", "Write each period's shares.")] = None,
    typical: Annotated[Path | None, option("FILE", "Write each topic's typical texts.")] = None,
    weights: Annotated[Path | None, option("FILE", "Write each row's topic weights.")] = None,
    save: Annotated[Path | None, option("FILE.npz", "Write the model.")] = None,
    ignore: Annotated[
        list[str] | None, option("WORDS", "Stop words of your own, as in briefing,digest.")
    ] = None,
    stop_words: Annotated[Path | None, option("FILE", "A UTF-8 file of stop words.")] = None,
    english: Annotated[bool, typer.Option(help="Ignore common English words.")] = True,
    min_documents: Annotated[int | None, option("N", "Ignore words in fewer texts. Default: 2 to 5.")] = None,
    max_share: Annotated[float, option("SHARE", "Ignore words in more of the texts.")] = 0.5,
    method: Annotated[str, option("cooccurrence|documents", "The tensor.")] = "cooccurrence",
    period: Annotated[str | None, option("UNIT", "Of the timeline: day, week, month, ...")] = None,
    seed: Annotated[int, option("N", "For the random start.")] = 0,
    writing: TextOptions,
) -> None:
    """Find lasting topics and short events in dated texts.

    Example: tensoratoms topics news.csv --text headline --date published -o topics.html
    """
    from tensoratoms.io.dates import parse_dates
    from tensoratoms.io.table import read_table
    from tensoratoms.io.table_writing import check_table_suffix, write_table
    from tensoratoms.report.topics import write_topics_report
    from tensoratoms.tasks.topics import DynamicTopics

    offered = {"table": table, "timeline": timeline, "typical": typical, "weights": weights}
    tables = {name: target for name, target in offered.items() if target}
    for target in tables.values():
        check_table_suffix(target)
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page, so end {output} in .html. For a table, add --table.")
    outputs = [target for target in (output, save, *tables.values()) if target]
    for target in outputs:
        check_output(target, [path, stop_words])
    if len({target.resolve() for target in outputs}) < len(outputs):
        raise ValueError("Two outputs have the same name. Give each its own.")
    own_words = [*(ignore or ()), *([stop_words.read_text("utf-8-sig")] if stop_words else ())]
    date_options = writing.keywords()
    encoding = date_options.pop("encoding", "utf-8-sig")
    if text is None or date is None:
        text, date = _guess_columns(
            read_table(path, text=[name for name in (text, date) if name], encoding=encoding), text, date
        )
    frame = read_table(path, text=[text, date], encoding=encoding)
    dates = parse_dates(frame[date], **date_options)
    model = DynamicTopics(
        n_topics,
        method=method,
        stop_words=own_words,
        english_stop_words=english,
        min_documents=min_documents,
        max_share=max_share,
        period=period,
        random_state=seed,
    )
    with progress_bar("Finding topics") as show:
        model.fit(frame[text], dates, progress=show)
    write_topics_report(output, model, frame[text].tolist(), f"Topics in {path.name}")
    for name, target in tables.items():
        write_table(_table(name, model, frame[text], frame[date]), target)
    if save:
        model.save(save)
    _print_summary(model, text, date)
    print(f"Wrote {', '.join(map(str, outputs))}.")


def _guess_columns(frame: "pd.DataFrame", text: str | None, date: str | None) -> tuple[str, str]:
    listed = ", ".join(map(repr, frame.columns[:30]))
    if date is None:
        hint = re.compile(r"(?<![a-z])(date|time|year|day|month|published|created)", re.IGNORECASE)
        named = [
            name
            for name in frame
            if name != text and (hint.search(str(name)) or frame[name].dtype.kind == "M")
        ]
        if len(named) != 1:
            raise ValueError(f"Name the column of dates with --date. There are {listed}.")
        date = str(named[0])
    if text is None:
        lengths = {
            str(name): frame[name].dropna().head(1000).astype(str).str.len().sum()
            for name in frame
            if name != date and frame[name].dtype.kind in "OU" and not _are_addresses(frame[name])
        }
        if not lengths:
            raise ValueError(f"Name the column of texts with --text. There are {listed}.")
        text = max(lengths, key=lambda name: lengths[name])
    return text, date


def _are_addresses(column: "pd.Series") -> bool:
    return bool(column.dropna().head(100).astype(str).str.fullmatch(r"\w+://\S*").all())


def _table(name: str, model: "DynamicTopics", texts: "pd.Series", dates: "pd.Series") -> "pd.DataFrame":
    """One of the output tables. Its `row` is the one that a spreadsheet shows for the input."""
    import pandas as pd

    columns = model.get_feature_names_out()
    if name == "table":
        return model.topics_.astype({"peak": str}).reset_index()
    if name == "timeline":
        shares = model.counts_.to_frame().join(model.timeline_.set_axis(columns, axis=1))
        return shares.reset_index().astype({"period": str})
    rows = pd.DataFrame({"date": dates, "text": texts}).reset_index(names="row")
    if name == "typical":
        return model.typical_[["topic"]].join(rows.iloc[model.typical_["row"]].reset_index(drop=True))
    return rows.join(pd.DataFrame(model.transform(texts), columns=columns))


def _print_summary(model: "DynamicTopics", text: str, date: str) -> None:
    skipped = ", ".join(f"{count:,} with {reason}" for reason, count in model.skipped_.items() if count)
    print(f"Used {model.counts_.sum():,} texts of {text!r}, dated by {date!r}. Skipped: {skipped or 'none'}.")
    shown = model.topics_.astype({"peak": str})
    for topic, row in shown.iterrows():
        print(f"{topic:>3}  {row['kind']:<7}  {row['peak']}  {row['words']}")
