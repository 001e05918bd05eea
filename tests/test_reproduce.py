"""The papers' experiments, in their smallest form."""

import csv

import pytest
import soundfile
from support import noise

from antiphase.studies import reproduce
from antiphase.studies.papers import lab
from antiphase.studies.papers.claims import Claim
from antiphase.studies.papers.reproduction import PAPERS


@pytest.mark.parametrize(
    ("paper", "ours", "rule", "slack", "holds"),
    [
        (-20, -19.5, "at most", 1, True),
        (-20, -18.5, "at most", 1, False),
        (-20, None, "at most", 1, False),
        (5, 3, "at least", 1, False),
        (0, 0.4, "above", 0.5, False),
        (2, 1.1, "near", 2, True),
        (2, 4.1, "near", 2, False),
        (-4.2, -37.7, "within", 3, False),
        (-4.2, -6, "within", 3, True),
        (True, False, "same", 0, False),
    ],
)
def test_a_verdict_follows_from_the_numbers(paper, ours, rule, slack, holds):
    assert Claim("1", "", paper, ours, None, "", rule, slack).row()["verdict"] == (
        "holds" if holds else "does not hold"
    )


@pytest.mark.parametrize("paper", PAPERS)
@pytest.mark.slow
def test_every_experiment_runs_and_a_second_call_resumes(paper, data, tmp_path, monkeypatch):
    claims = reproduce(paper, tmp_path, data=data, size="smoke")
    with (tmp_path / "claims.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(claims)
    assert {row["section"] for row in rows} >= {name for name in PAPERS[paper][1] if name[0].isdigit()}
    assert {row["verdict"] for row in rows} == {"holds", "does not hold"}
    assert "was not run" not in (tmp_path / "claims.md").read_text()
    monkeypatch.setattr(lab, "train", None)
    monkeypatch.setattr(lab, "evaluate", None)
    assert reproduce(paper, tmp_path, data=data, size="smoke") == claims


def test_an_experiment_without_its_recordings_says_which_it_needs(tmp_path):
    soundfile.write(tmp_path / "babble.wav", noise(8000), 4000)
    claims = reproduce("duct", tmp_path / "out", data=tmp_path, size="smoke", only=["5.2", "steps"])
    assert {claim.section for claim in claims} == {"3.3", "4.2"}
    assert "5.2 was not run: it needs leopard" in (tmp_path / "out" / "report.html").read_text()
