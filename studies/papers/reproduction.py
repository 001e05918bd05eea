"""Running a paper's experiments, and writing up its claims."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...runtime import AntiphaseError
from ...runtime.errors import suggestion
from ...runtime.storage.files import PathLike
from ...runtime.storage.results import results_folder
from ..noisex import data_folder
from ..report import Report
from ..tables import to_markdown, write_csv
from . import duct, duct_limits, room_clustering, rooms
from .claims import Claim, Findings
from .lab import Lab, MissingRecordingsError

Experiments = dict[str, tuple[str, Callable[[Lab], Findings]]]
PAPERS: dict[str, tuple[str, Experiments]] = {
    "duct": (
        duct.TITLE,
        {
            "5.1": ("Three signal-to-noise ratios", duct.three_snrs),
            "5.2": ("ASL-FxLMS against FxLMS and FxNLMS", duct.adaptive_filters),
            "5.3": ("The hybrid under interference", duct.hybrid_under_interference),
            "5.4": ("Speech, truck and building noise", duct.three_noises),
            "costs": ("Tables 3 and 5", duct_limits.costs),
            "steps": ("Step-size bounds", duct_limits.step_bounds),
        },
    ),
    "rooms": (
        rooms.TITLE,
        {
            "4.1": ("Clustering", room_clustering.clustering),
            "4.2": ("Loss, depth and tree count", rooms.structure),
            "4.3": ("Six methods", rooms.learning_curves),
            "4.4": ("The four enclosures", rooms.enclosures),
        },
    ),
}
RULES = (
    "A verdict is computed from its row. Unless an experiment says otherwise, a figure for the paper's own method, or "
    "its lead, holds if ours is no more than 1 dB worse. A baseline's figure holds if ours is within 3 dB either way, "
    "since a baseline that is far better here does not confirm the paper. Wiener is the best causal fixed filter of "
    "the same length, fitted to the scored sound."
)


def reproduce(
    paper: str,
    out: PathLike,
    *,
    data: PathLike | None = None,
    size: str = "full",
    only: Sequence[str] = (),
    figures: str | None = None,
    announce: Callable[[str], None] = print,
) -> list[Claim]:
    """Write report.html, claims.csv and claims.md. A second call goes on from what is done.

    ``size`` is "full", "quick", or "smoke", which only shows that everything runs. An experiment whose recordings are
    not in ``data`` is left out, and the report says what it needs.
    """
    if paper not in PAPERS:
        raise AntiphaseError(f"there is no paper '{paper}'.{suggestion(paper, PAPERS)}")
    title, experiments = PAPERS[paper]
    for name in sorted(set(only) - experiments.keys()):
        raise AntiphaseError(f"the {paper} paper has no experiment '{name}'. It has: {', '.join(experiments)}.")
    lab, report, claims, missing = Lab(data or data_folder(), out, size), Report(title), [], []
    opening = RULES if size == "full" else f"{RULES} This is a {size} run: its figures are rougher than a full run's."
    report.text(opening)
    markdown = [f"{opening}\n"]
    for name in only or experiments:
        heading = f"{name} {experiments[name][0]}" if name[0].isdigit() else experiments[name][0]
        announce(heading)
        report.heading(heading)
        markdown.append(f"## {heading}\n")
        try:
            findings = experiments[name][1](lab)
        except MissingRecordingsError as error:
            missing.append(f"{name} was not run: {error}")
            announce(missing[-1])
            report.warning(missing[-1])
            markdown.append(f"{missing[-1]}\n")
            continue
        claims += findings.claims
        markdown += _write_up(report, findings)
    if not claims:
        raise AntiphaseError(missing[0])
    with results_folder(out) as folder:
        report.write(folder, figures)
        write_csv(folder / "claims.csv", [claim.row() for claim in claims])
        (folder / "claims.md").write_text("\n".join(markdown), "utf-8", "replace")
    return claims


def _write_up(report: Report, findings: Findings) -> list[str]:
    rows = [{name: value for name, value in claim.row().items() if name != "section"} for claim in findings.claims]
    report.text(findings.method)
    report.table(rows)
    markdown = [f"{findings.method}\n", to_markdown(rows)]
    for title, table in findings.tables.items():
        report.text(f"{title}:")
        report.table(table)
        markdown += [f"{title}:\n", to_markdown(table)]
    for name, figure in findings.figures.items():
        report.text(name.replace("-", " ").capitalize().replace("Snr", "SNR"))
        report.plot(name, figure)
    return markdown
