"""The groups of options that several commands share. The library loads only when a command runs."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer


def option(text: str, panel: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


@dataclass
class PlantOptions:
    plant: Annotated[str | None, option("A named plant (default: duct), or my_file.py:name.", "Plant")] = None
    primary: Annotated[
        str | None,
        option(
            "The primary path's file, as FILE, FILE:VARIABLE, FILE:b/a or FILE:COLUMN. For several channels, put "
            "{mic} and {reference} in it.",
            "Plant",
        ),
    ] = None
    secondary: Annotated[
        str | None, option("The secondary path's file. For several channels, put {mic} and {speaker} in it.", "Plant")
    ] = None
    fs: Annotated[float | None, option("The rate to run these paths at, in Hz.", "Plant")] = None
    paths_fs: Annotated[float | None, option("The rate of path files that store none, if it is not --fs.", "Plant")] = (
        None
    )
    speaker_eta2: Annotated[float | None, option("Saturate the loudspeaker: smaller is stronger.", "Plant")] = None
    primary_limit: Annotated[float | None, option("Saturate the primary path's input at this level.", "Plant")] = None
    sensor_noise: Annotated[float, option("White noise at the error microphone, RMS.", "Plant")] = 0.0
    latency: Annotated[float, option("Converter delay added to the secondary path, in samples.", "Plant")] = 0.0
    model_gain: Annotated[float, option("Scale the controller's model of the secondary path.", "Plant")] = 1.0
    model_delay: Annotated[float, option("Delay that model, in samples.", "Plant")] = 0.0
    model_noise_db: Annotated[float | None, option("Add noise to that model, in dB relative to it.", "Plant")] = None

    def build(self) -> Any:
        from ..blocks import Plant
        from ..graphs.systems.building import as_plant
        from ..runtime import require

        if self.primary or self.secondary:
            require(
                self.primary and self.secondary and not self.plant,
                "give --plant, or else both --primary and --secondary.",
            )
            plant = Plant.from_files(str(self.primary), str(self.secondary), self.fs, stored_fs=self.paths_fs)
        else:
            plant = as_plant(self.plant or "duct")
            require(
                self.fs in (None, plant.fs) and not self.paths_fs,
                f"{plant.name} runs at {plant.fs:g} Hz. --fs is for --primary and --secondary.",
            )
        given = {
            "speaker_eta2": self.speaker_eta2,
            "primary_limit": self.primary_limit,
            "sensor_noise": self.sensor_noise or None,
        }
        plant = plant.but(**{name: value for name, value in given.items() if value is not None})
        return plant.with_latency(self.latency).with_model_error(self.model_gain, self.model_delay, self.model_noise_db)


@dataclass
class NoiseOptions:
    band: Annotated[
        tuple[float, float] | None, option("Band-pass the recording, in Hz.", "Recording", metavar="LOW HIGH")
    ] = None
    level: Annotated[float | None, option("Scale the recording to this RMS.", "Recording")] = None
    channel: Annotated[int | None, option("The channel to use, from 1 (default: the first).", "Recording")] = None
    noise_fs: Annotated[float | None, option("The rate of a recording that stores none, in Hz.", "Recording")] = None

    def source(self, name: Any) -> Any:
        from ..blocks import NoiseSource

        return NoiseSource(name, self.band, self.level, self.channel, self.noise_fs)

    def sources(self, names: list[str]) -> list[Any]:
        from ..graphs.systems.training import recordings_in

        return [self.source(name) for name in recordings_in(names)]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each dataclass parameter of a command to typer as that class's fields."""
    own = inspect.signature(command).parameters.values()
    groups = {p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]

    @functools.wraps(command)
    def spread(**given: Any) -> None:
        built = {name: group(**{field: given.pop(field) for field in fields[name]}) for name, group in groups.items()}  # type: ignore[operator]
        command(**given, **built)

    flat = [p for p in own if p.name not in groups] + [p for group in fields.values() for p in group.values()]
    spread.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    spread.__annotations__ = {p.name: p.annotation for p in flat}
    return spread


def settings(pairs: list[str] | None) -> dict[str, list[Any]]:
    """``NAME=A,B,C`` as a name and its values. Each is a number, true, false or text."""
    found = {}
    for pair in pairs or ():
        name, _, values = pair.partition("=")
        if not (name and values) or name in found:
            raise typer.BadParameter(f"expected each name once, as NAME=VALUE, not {pair!r}.")
        found[name] = [_value(text.strip()) for text in values.split(",")]
    return found


def _value(text: str) -> Any:
    for read in (int, float):
        try:
            return read(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)
