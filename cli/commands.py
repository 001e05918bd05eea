"""The commands. Each imports the library when it runs, so that --help is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import (
    CoreOptions,
    FitOptions,
    InterferenceOptions,
    NoiseOptions,
    PlantOptions,
    Taps,
    Workers,
    one_each,
    option,
    ranges,
    settings,
    with_groups,
)

SHOWN_RUNS = 40

app = typer.Typer(
    help="Simulate active noise control as block diagrams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class FigureFormat(StrEnum):
    pdf = "pdf"
    svg = "svg"
    png = "png"


Noises = Annotated[list[str], typer.Argument(help="Recordings, or folders of them.", metavar="NOISE...")]
Out = Annotated[Path, option("The folder for the results.")]
System = Annotated[str, option("A name from 'antiphase list', my_file.py:name, or a design's folder.")]
Model = Annotated[
    Path | None, option("A folder from 'antiphase train'. Without it, a learned system trains on generated noise.")
]
Seconds = Annotated[float | None, option("How long to run (default: the recording's length; a longer run repeats it).")]
Seed = Annotated[int, option("The seed of everything random.", min=0, max=2**32 - 1)]
Seeds = Annotated[int, option("How many seeds to run, from 0.", min=1, max=100_000)]
Ranges = Annotated[
    list[str] | None,
    option(
        "A parameter to tune, as step=0.01..1, step=log:1e-4..2 or taps=64,128.", None, "--tune", metavar="NAME=RANGE"
    ),
]
Objective = Annotated[str, option("The figure that tuning lowers.")]
Data = Annotated[Path | None, option("The folder of recordings (default: Antiphase's own data folder).")]


def _tell_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"antiphase {version('antiphase')}")
        raise typer.Exit


@app.callback()
def _before(
    version: Annotated[
        bool, option("Show the version.", None, "--version", callback=_tell_version, is_eager=True)
    ] = False,
) -> None:
    pass


def show(rows: list[dict[str, Any]]) -> None:
    from ..studies.tables import to_text

    print(to_text(rows))


@app.command()
def demo(out: Out = Path("out/demo")) -> None:
    """Run both papers' systems on generated noise, and write a report."""
    from .. import studies

    for name, result in studies.demo(out).items():
        print(f"{name}: {result}")
    print(f"Open {out / 'report.html'}")


@app.command()
@with_groups
def run(
    noise: Annotated[str, typer.Argument(help="A sound file, or a .mat, .npy or .npz file as FILE or FILE:VARIABLE.")],
    out: Out,
    plant: PlantOptions,
    recording: NoiseOptions,
    heard: InterferenceOptions,
    fit: FitOptions,
    system: System = "self-tuning",
    model: Model = None,
    seconds: Seconds = None,
    seed: Seed = 0,
    calibration: Annotated[float | None, option("The dB SPL of an error signal whose RMS is 1.", "Recording")] = None,
    chosen: Annotated[
        list[str] | None,
        option("A parameter of the controller, such as step=0.05.", None, "--set", metavar="NAME=VALUE"),
    ] = None,
) -> None:
    """Cancel one recording, and write a report, the sound before and after, and the signals."""
    from .. import studies
    from ..runtime import require

    require(not Path(noise).is_dir(), f"{noise} is a folder. To run on many recordings, use compare or sweep.")
    (source,), built = recording.sources([noise]), plant.build(recording)
    options: Any = {"trained": model} | vars(fit) | heard.sounds(recording)
    options |= {"parameters": one_each(chosen)}
    result = studies.run(source, out, system, built, seconds=seconds, seed=seed, calibration=calibration, **options)
    require(not result.diverged, f"{result.diverged} What came before is in {out}.")
    print(f"{system}: {result}", f"Open {out / 'report.html'}", sep="\n")


@app.command()
@with_groups
def train(
    noises: Noises,
    system: Annotated[str, option("A learned system from 'antiphase list', or a Torch block as FILE.py:NAME.")],
    out: Annotated[Path, option("The folder for the model.")],
    plant: PlantOptions,
    recording: NoiseOptions,
    taps: Taps = None,
    validation: Annotated[float, option("The share at the end of each recording that decides when to stop.")] = 0.2,
    seed: Seed = 0,
    device: Annotated[str | None, option("Where torch trains: cpu or cuda (default: a GPU if there is one).")] = None,
    chosen: Annotated[
        list[str] | None,
        option("An option of this system's training, such as steps=2000.", None, "--set", metavar="NAME=VALUE"),
    ] = None,
) -> None:
    """Train a learned system on your recordings."""
    from .. import graphs
    from ..runtime import require
    from ..studies.single_run import describe_noise

    require(not out.is_file(), f"{out} is a file, and a folder is needed.")
    options = one_each(chosen) | ({"device": device} if device else {})
    sources, built = recording.sources(noises), plant.build(recording)
    for note in [*built.notes, *(note for source in sources for note in describe_noise(source, [], built))]:
        print(note)
    model = graphs.train(system, sources, built, taps=taps, validation=validation, seed=seed, **options)
    model.save(out)
    print(*model.notes, f"The model is in {out}", sep="\n")


def _listed(entry: str) -> list[str]:
    """The names between commas. One in the name of a file that starts the list is no such comma."""
    file, colon, names = entry.rpartition(":")
    if not Path(file).is_file():
        return entry.split(",")
    first, *others = names.split(",")
    return [file + colon + first, *others]


@app.command()
@with_groups
def compare(
    noises: Noises,
    system: Annotated[list[str], option("A system to compare. Give it several times, or a list with commas.")],
    out: Out,
    plant: PlantOptions,
    recording: NoiseOptions,
    heard: InterferenceOptions,
    fit: FitOptions,
    cores: CoreOptions,
    model: Annotated[
        list[Path] | None, option("A trained model, for the systems that it fits. Give it once for each.")
    ] = None,
    seconds: Seconds = None,
    seeds: Seeds = 3,
    tuned: Ranges = None,
    objective: Objective = "whole_run_db",
    figures: Annotated[FigureFormat | None, option("Also save each plot as a file of this kind.")] = None,
) -> None:
    """Run several systems on the same noises, plant and seeds."""
    from .. import studies

    names = [name.strip() for entry in system for name in _listed(entry)]
    sources, plants = recording.sources(noises), plant.build_set(recording)
    options: Any = {"models": model or ()} | vars(fit) | heard.sounds(recording)
    options |= {"tune": ranges(tuned), "objective": objective, "out": out} | vars(cores)
    comparison = studies.compare(names, sources, plants, seconds=seconds, seeds=range(seeds), **options)
    if figures:
        comparison.save(out, figures.value)
    show(comparison.rows())
    print(f"Open {out / 'report.html'}")


@app.command()
@with_groups
def sweep(
    noises: Noises,
    out: Out,
    plant: PlantOptions,
    recording: NoiseOptions,
    heard: InterferenceOptions,
    fit: FitOptions,
    cores: CoreOptions,
    system: System = "self-tuning",
    vary: Annotated[
        list[str] | None,
        option("A parameter and its values, such as step=0.01,0.03 or plant.latency=0,4.", metavar="NAME=A,B,..."),
    ] = None,
    model: Model = None,
    seconds: Seconds = None,
    seeds: Seeds = 1,
    figures: Annotated[FigureFormat, option("The kind of file for the plot.")] = FigureFormat.svg,
) -> None:
    """Run one system over parameters, noises and seeds. Run it again to resume."""
    from .. import studies

    sources, grid, built = recording.sources(noises), settings(vary), plant.build(recording)
    options: Any = {"trained": model} | vars(fit) | heard.sounds(recording)
    options |= {"out": out, "figures": figures.value} | vars(cores)
    table = studies.sweep(system, sources, grid, built, seconds=seconds, seeds=range(seeds), **options)
    show([row | {"diverged": "yes" if row["diverged"] else ""} for row in table.printed()[:SHOWN_RUNS]])
    print(f"{len(table.rows)} runs are in {out / 'sweep.csv'}")


@app.command()
@with_groups
def tune(
    noises: Noises,
    out: Out,
    plant: PlantOptions,
    recording: NoiseOptions,
    heard: InterferenceOptions,
    fit: FitOptions,
    cores: CoreOptions,
    system: System = "fxnlms",
    vary: Annotated[
        list[str] | None,
        option("A parameter and its range, as step=0.01..1, step=log:1e-4..2 or taps=64,128.", metavar="NAME=RANGE"),
    ] = None,
    objective: Objective = "nmse_db",
    held_out: Annotated[list[str] | None, option("A recording to report on (default: each one's second half).")] = None,
    trials: Annotated[int | None, option("How many points to try (default: 30 for each parameter).")] = None,
    model: Model = None,
    seconds: Seconds = None,
    seeds: Seeds = 1,
) -> None:
    """Search for a system's best parameters, and report them on other sound. Run it again to resume."""
    from .. import studies

    sources, plants = recording.sources(noises), plant.build_set(recording)
    options: Any = {"trained": model} | vars(fit) | heard.sounds(recording)
    options |= {"out": out, "objective": objective, "trials": trials} | vars(cores)
    options |= {"held_out": recording.sources(held_out) if held_out else None}
    print(studies.tune(system, ranges(vary), sources, plants, seconds=seconds, seeds=range(seeds), **options))
    print(f"The trials are in {out / 'trials.csv'}")


@app.command()
@with_groups
def prove(
    system: Annotated[str, typer.Argument(help="A name from 'antiphase list', or my_file.py:name.")],
    out: Out,
    plant: PlantOptions,
    scenes: Annotated[int, option("How many scenes to run.")] = 200,
    seed: Seed = 0,
    noise: Annotated[list[str] | None, option("A recording or a folder of them, for scenes to draw from too.")] = None,
    seconds: Annotated[float, option("How long each scene lasts.")] = 14.0,
    workers: Workers = None,
) -> None:
    """Run a system through seeded scenes, and report where it is louder than no control."""
    from .. import studies

    plants = [] if plant == PlantOptions() else plant.build_set()
    print(
        studies.prove(
            system, scenes, seed, plants=plants, noises=noise or (), seconds=seconds, out=out, workers=workers
        )
    )
    print(f"Open {out / 'report.html'}")


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(help="duct or rooms.")],
    out: Annotated[Path | None, option("The folder for the results (default: out/PAPER).")] = None,
    data: Data = None,
    quick: Annotated[
        bool, option("Less training and fewer cases: a few minutes, and rougher figures.", None, "--quick")
    ] = False,
    only: Annotated[list[str] | None, option("Run only this experiment, such as 5.2. Give it several times.")] = None,
    figures: Annotated[FigureFormat | None, option("Also save each plot as a file of this kind.")] = None,
) -> None:
    """Run a paper's experiments, and judge each of its claims. Run it again to resume."""
    from .. import studies

    out = out or Path("out") / paper
    claims = studies.reproduce(
        paper, out, data=data, size="quick" if quick else "full", only=only or (), figures=figures and figures.value
    )
    show([claim.row() for claim in claims])
    print(f"Open {out / 'report.html'}")


@app.command()
@with_groups
def draw(
    plant: PlantOptions,
    name: Annotated[
        str | None, typer.Argument(help="A name from 'antiphase list', or my_file.py:name.", metavar="[SYSTEM]")
    ] = None,
    system: Annotated[str, option("The same, as an option.")] = "self-tuning",
    out: Annotated[Path, option("A .svg, .png, .pdf or .dot file.")] = Path("diagram.svg"),
    opened: Annotated[
        list[str] | None, option("Show what is inside a block, such as y. 'all' opens everything.", None, "--open")
    ] = None,
    inside: Annotated[str, option("Draw one wiring alone, with its ports, such as y.asl.")] = "",
    style: Annotated[
        str, option("screen, or in black and white one-column (88 mm) or two-column (180 mm).")
    ] = "screen",
    hidden: Annotated[list[str] | None, option("Leave a wire out, such as y.restart.", None, "--hide")] = None,
    model: Model = None,
    taps: Taps = None,
) -> None:
    """Draw a system's block diagram."""
    from .. import graphs
    from ..graphs.systems.recipe import prepare

    graph = prepare(name or system, plant.build(), trained=model, taps=taps, other_plant=True).to_draw()
    graphs.draw(
        graph, out, opened=True if opened == ["all"] else opened or (), inside=inside, style=style, hidden=hidden or ()
    )
    print(f"The diagram is in {out}")


@app.command("list")
def list_names() -> None:
    """List the systems, plants and blocks."""
    from ..blocks import PLANTS
    from ..graphs import SYSTEMS
    from ..studies.reference import catalogue

    show(
        [
            {"system": name, "trained": "yes" if entry.training else "", "what it is": entry.summary}
            for name, entry in SYSTEMS.items()
        ]
    )
    show([{"plant": name, "taps": entry.taps, "what it is": entry.summary} for name, entry in PLANTS.items()])
    for family, blocks in catalogue().items():
        print(f"{family}: {', '.join(block.__name__ for block in blocks)}")


@app.command()
def fetch(
    what: Annotated[str, typer.Argument(help="noisex.")],
    data: Data = None,
    only: Annotated[list[str] | None, option("Download only this noise. Give it several times.")] = None,
    mirror: Annotated[str | None, option("Another address that serves the same files.")] = None,
) -> None:
    """Download the NOISEX-92 recordings, which are for research and study only."""
    from ..runtime import require
    from ..studies.noisex import MIRROR, fetch_noisex

    require(what == "noisex", f"only noisex can be fetched, not '{what}'.")
    print(f"The recordings are in {fetch_noisex(data, only or (), mirror=mirror or MIRROR)}")
