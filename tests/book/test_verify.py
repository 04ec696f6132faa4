import pandas as pd

from brainlib.book import verify
from brainlib.book.cli import main

SAVES = """import pandas as pd

import brainlib as bl
from brainlib.book import Chapter

chapter = Chapter(edition, seed, minutes={})
rows = {"id": [*"wxyz"], "label": [*"aabb"], "group": [*"wxyz"], "fold": [0, 1, 0, 1]}
chapter.save(bl.Result(pd.DataFrame(rows).assign(predicted=[*"aaba"]), "leak_free"), "toy", "model")
chapter.finish()
"""


def test_a_chapter_is_run_again_and_compared_but_not_published(book, monkeypatch, capsys):
    file = book.set_up(toy=SAVES).root / "data/results/toy/model.leak_free.csv"
    file.parent.mkdir(parents=True)
    rows = {"id": [*"zyx"], "label": [*"bba"], "group": [*"zyx"], "fold": [1, 1, 1]}
    pd.DataFrame(rows).assign(predicted=[*"bba"]).to_csv(file, index=False)
    before = file.read_bytes()
    monkeypatch.setattr(verify, "BOOK_DATA", book.root / "data")
    assert book.command("verify", "toy") == 0
    said = " ".join(capsys.readouterr().out.split())
    assert said.endswith("toy/model.leak_free 3 of 4 2 2 66.67% 100.00%")
    assert file.read_bytes() == before


def test_without_data_nothing_is_verified(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("BRAINLIB_DATA", str(tmp_path))
    assert main(["verify"]) == 1
    assert "brainlib fetch figshare" in capsys.readouterr().out
