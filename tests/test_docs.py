"""Every ``python`` and ``sh`` block in the docs runs, in order, in a folder that has the files they mention."""

import re
import shlex
import sys
import types

import numpy as np
import pytest
import scipy
import soundfile
from support import ROOT

from antiphase import blocks as b
from antiphase import runtime
from antiphase.cli import main
from antiphase.runtime.functions.table import manual
from antiphase.studies.reference import reference, runtime_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"(?<![\w.-])-?\d+(?:[.,]\d+)?")
SNIPPET = re.compile(r"^```(python|sh)(?: title=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if SNIPPET.search(p.read_text("utf-8"))], ids=lambda page: page.name)
@pytest.mark.slow
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    duct = b.named_plant("duct")
    soundfile.write("fan.wav", b.AirConditioner().process(fs=16000, samples=64_000), 16000)
    scipy.io.savemat("paths.mat", {"P": duct.primary, "S": duct.secondary})
    np.savetxt("secondary.txt", duct.secondary)
    module = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, "snippets", module)
    for language, file, code in SNIPPET.findall(page.read_text("utf-8")):
        if file:
            (tmp_path / file).write_text(code, "utf-8")
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
            for name in re.findall(r"^def (test_\w+)", code, re.MULTILINE):
                vars(module)[name]()
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "antiphase"
            with pytest.raises(SystemExit, match="0"):
                main(arguments)


def test_the_references_are_current():
    assert (ROOT / "docs" / "blocks.md").read_text("utf-8") == reference(), "run: make docs"
    assert (ROOT / "docs" / "runtime.md").read_text("utf-8") == runtime_reference(), "run: make docs"


def test_the_written_pages_stay_short():
    generated = ("blocks", "runtime", "functions", "duct-claims", "room-claims")
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES[1:] if page.stem not in generated) <= 28_000


def test_each_headline_figure_is_on_the_page_that_it_cites():
    section = (ROOT / "README.md").read_text("utf-8").partition("## Headline figures")[2].partition("\n## ")[0]
    page = ""
    for paragraph in section.strip().split("\n\n"):
        if cited := re.search(r"\((docs/[\w-]+\.md)", paragraph):  # a table cites what the paragraph before it does
            page = (ROOT / cited[1]).read_text("utf-8")
        rows = re.findall(r"^\| `(\S+)`[^|]*(\|.*)", paragraph, re.MULTILINE)
        assert all(f"| {system} {cells}" in page for system, cells in rows)
        assert set(NUMBER.findall(paragraph)) <= set(NUMBER.findall(page))


def test_the_table_of_functions_is_current():
    assert (ROOT / "docs" / "functions.md").read_text("utf-8") == manual(), "run: make docs"


def test_each_entry_of_the_reference_has_the_title_of_any_paper_that_it_names():
    entries = [" ".join(entry.split()) for entry in reference().split("\n### ")]
    for paper in ("duct", "room"):
        title = re.search('"(.*?)"', (ROOT / "docs" / f"{paper}-paper.md").read_text("utf-8"), re.DOTALL)[1]
        naming = [entry for entry in entries if f"{paper} paper" in entry]
        assert naming and all(" ".join(title.split()) in entry for entry in naming)
    assert "`gain * x`" in reference()


def test_every_public_name_of_the_runtime_is_in_the_users_prose():
    prose = "".join(SNIPPET.sub("", page.read_text("utf-8")) for page in PAGES if page.name != "architecture.md")
    mentioned = {word for code in re.findall(r"`([^`\n]+)`", prose) for word in re.findall(r"\w+", code)}
    assert set(runtime.__all__) - mentioned == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\(([\w./-]+\.\w{2,5}|[\w./-]+/)(?:#[\w-]+)?\)", prose):
        assert (page.parent / target).exists(), target
