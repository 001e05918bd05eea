"""The commands that lead from a device's measurements to its controller."""

import dataclasses
from enum import StrEnum
from typing import Annotated, Any

import typer

from .commands import Model, Out, app
from .options import OtherPlant, PlantOptions, Taps, one_each, option, with_groups


class Topology(StrEnum):
    feedforward = "feedforward"
    feedback = "feedback"


class Precision(StrEnum):
    float32 = "float32"
    float64 = "float64"


@app.command()
def identify(
    played: Annotated[str, typer.Argument(help="What was sent to the loudspeakers: noise or a sweep.")],
    recorded: Annotated[str, typer.Argument(help="What the microphones heard, from the same instant.")],
    out: Out,
    taps: Annotated[int | None, option("How many taps to fit around the peak (default: as many as help).")] = None,
    fs: Annotated[float | None, option("The rate of a file that stores none, in Hz.")] = None,
    card_latency: Annotated[float, option("A sound card's own delay, in samples, to take off the path.")] = 0.0,
) -> None:
    """Find a path from a measurement, and say how far it can be trusted."""
    from .. import studies

    found = studies.identify(played, recorded, out, fs=fs, taps=taps, card_latency=card_latency)
    print(found, f"Open {out / 'report.html'}", sep="\n")


@app.command()
@with_groups
def design(
    topology: Annotated[Topology, typer.Argument(help="From the reference microphone, or from the error microphone.")],
    out: Out,
    plant: PlantOptions,
    biquads: Annotated[int | None, option("How many second-order sections (default: 6).")] = None,
    taps: Annotated[int | None, option("Design an FIR filter of this length instead.")] = None,
    band: Annotated[
        tuple[float, float] | None, option("The noise's band in Hz (default: 50 2000).", metavar="LOW HIGH")
    ] = None,
    noise: Annotated[str | None, option("A recording of the noise (default: pink noise).")] = None,
    a_weighted: Annotated[bool, option("Take the reduction in dB(A).", None, "--a-weighted")] = False,
    max_boost_db: Annotated[
        float | None, option("How much louder any band may get (default: 3, or 6 for feedback).", "Limits")
    ] = None,
    max_gain_db: Annotated[float | None, option("The filter's largest gain.", "Limits")] = None,
    max_effort_db: Annotated[float | None, option("The drive's power against the input's.", "Limits")] = None,
    also_safe_on: Annotated[
        str | None,
        option("For feedback, more secondary paths on which the limits must hold, with {fit}.", "Limits"),
    ] = None,
) -> None:
    """Design one fixed filter for a set of fits, within limits."""
    from .. import studies
    from ..graphs.systems.inputs import files_of
    from ..runtime import require

    is_feedback = topology is Topology.feedback
    require(is_feedback or not also_safe_on, "--also-safe-on is for feedback.")
    plants = plant.build_set(needs_primary=not is_feedback)
    options: dict[str, Any] = {"biquads": biquads, "taps": taps, "band": band, "noise": noise, "a_weighted": a_weighted}
    options |= {"max_gain_db": max_gain_db, "max_effort_db": max_effort_db}
    options |= {} if max_boost_db is None else {"max_boost_db": max_boost_db}
    if also_safe_on:
        others = dataclasses.replace(plant, plant=None, primary=None, secondary=also_safe_on, secondary_model=None)
        options["also_safe_on"] = dataclasses.replace(others, fs=plants[0].fs).build_set(needs_primary=False)
    found = (studies.design_feedback if is_feedback else studies.design_feedforward)(plants, **options)
    found.save(out, files_of(noise))
    print(found, f"Open {out / 'report.html'}", sep="\n")


@app.command()
@with_groups
def export(
    system: Annotated[str, typer.Argument(help="A name from 'antiphase list', my_file.py:name, or a design's folder.")],
    out: Out,
    plant: PlantOptions,
    name: Annotated[str | None, typer.Argument(help="The same as --plant.", metavar="[PLANT]")] = None,
    model: Model = None,
    other_plant: OtherPlant = False,
    taps: Taps = None,
    precision: Annotated[Precision, option("The type of real numbers.")] = Precision.float32,
    prefix: Annotated[str, option("The start of the names of files, types and functions.")] = "controller",
    chosen: Annotated[
        list[str] | None,
        option("A parameter of the controller, such as step=0.01.", None, "--set", metavar="NAME=VALUE"),
    ] = None,
    background: Annotated[bool, option("Do slow work from the main loop.", None, "--background")] = False,
    tunable: Annotated[
        list[str] | None, option("A parameter that firmware can set, such as step or model.", metavar="NAME")
    ] = None,
    budget: Annotated[int | None, option("Refuse it if an interrupt may take more instructions.")] = None,
) -> None:
    """Write a controller as C, with a self-test and a table of its costs."""
    from .. import graphs
    from ..graphs.systems.designs import is_design, load_design
    from ..runtime import require

    require(not (name and plant.plant), "name the plant once.")
    plant.plant, changes = name or plant.plant, one_each(chosen)
    firmware: Any = {"prefix": prefix, "background": background, "tunable": tunable or (), "budget": budget}
    if is_design(system) and plant == PlantOptions():
        controller, fs = load_design(system)
        found = graphs.export(controller.but(**changes), out, fs, precision.value, **firmware)
    else:
        built, *others = plant.build_set(needs_primary=False)
        require(not others, "export takes one plant. For a set of fits, make a design, and export its folder.")
        found = graphs.export_system(
            system,
            built,
            out,
            precision.value,
            changes=changes,
            taps=taps,
            trained=model,
            other_plant=other_plant,
            **firmware,
        )
    print(found, f"The code is in {out}. Its README.md says how to use it.", sep="\n")
