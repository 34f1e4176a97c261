import re
from pathlib import Path

import polars as pl

from affstore import make_dataset


def test_every_example_query_answers(store):
    table = make_dataset(sequences=1, units=120, features=4, dimensions=("pain", "mood"))
    table = table.with_columns(pain=((pl.col("pain") > 0) & (pl.col("subject") != "S01")).cast(int))
    store.ingest(table, "d", label=["pain", "mood"])
    store.train("d", system="one-stage", dimension="pain")
    store.train("d", system="one-stage", dimension="mood", target="value")
    page = (Path(__file__).parents[2] / "docs/queries.md").read_text("utf-8")
    answers = [store.sql(query) for query in re.findall(r"```sql\n(.*?)```", page, re.S)]
    assert len(answers) == 11 and all(map(len, answers))
    shares = dict(table.group_by("subject").agg(pl.col("pain").mean()).rows())
    assert set(answers[0]["subject"]) == {name for name, share in shares.items() if not share}
    assert dict(answers[1].rows()) == shares
