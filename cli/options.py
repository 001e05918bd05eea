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


OtherPlant = Annotated[bool, option("Allow a model that was trained for another plant.", None, "--other-plant")]
Taps = Annotated[int | None, option("The control filter's length (default: chosen for the plant).")]
Workers = Annotated[int | None, option("How many cores to use (default: all, if the work is long enough).")]


@dataclass
class FitOptions:
    other_plant: OtherPlant = False
    own_model: Annotated[
        bool, option("Let your controller keep a model that is not the plant's.", None, "--own-model")
    ] = False
    taps: Taps = None


@dataclass
class CoreOptions:
    workers: Workers = None
    scheduler: Annotated[str | None, option("Run on the Dask cluster whose scheduler has this address.")] = None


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

    secondary_model: Annotated[
        str | None, option("The file of the controller's model of the secondary path (default: exact).", "Plant")
    ] = None
    feedback: Annotated[
        str | None, option("The file of the path from the loudspeaker back to the reference microphone.", "Plant")
    ] = None
    reference_noise: Annotated[float, option("White noise at the reference microphone, RMS.", "Plant")] = 0.0
    drive_limit: Annotated[float | None, option("Clip the loudspeaker's drive at this size.", "Plant")] = None
    realistic: Annotated[
        bool,
        option(
            "Add microphone noise 40 dB down, measured models, 2 samples of latency and a drive limit of 1.",
            "Plant",
            "--realistic",
        ),
    ] = False

    def build(self, recording: "NoiseOptions | None" = None) -> Any:
        from ..runtime import require

        plants = self.build_set(recording)
        require(len(plants) == 1, f"{{fit}} gives {len(plants)} plants, and only compare and design take a set.")
        return plants[0]

    def build_set(self, recording: "NoiseOptions | None" = None, *, needs_primary: bool = True) -> list[Any]:
        from ..blocks import Plant
        from ..graphs.systems.inputs import as_plant
        from ..runtime import require

        is_paired = recording and recording.disturbance
        files = {"model": self.secondary_model, "feedback": self.feedback}
        require(not (is_paired and self.primary), "give --primary or --disturbance, not both.")
        if not (self.primary or self.secondary):
            plant = as_plant(self.plant or "duct")
            is_at_its_rate = self.fs in (None, plant.fs) and (not self.paths_fs or any(files.values()))
            require(is_at_its_rate, f"{plant.name} runs at {plant.fs:g} Hz. --fs is for --primary and --secondary.")
            return [self.flawed(plant.with_files(stored_fs=self.paths_fs, **files))]
        is_whole = self.secondary and (self.primary or is_paired or not needs_primary)
        require(is_whole and not self.plant, "give --plant, or else both --primary and --secondary.")
        plants = Plant.set_from_files(self.primary, str(self.secondary), self.fs, stored_fs=self.paths_fs, **files)
        return list(map(self.flawed, plants))

    def flawed(self, plant: Any) -> Any:
        given = {name: getattr(self, name) for name in ("speaker_eta2", "primary_limit", "drive_limit")}
        given |= {name: getattr(self, name) or None for name in ("sensor_noise", "reference_noise")}
        plant = plant.but(**{name: value for name, value in given.items() if value is not None})
        plant = plant.with_latency(self.latency)
        plant = plant.realistic() if self.realistic else plant
        return plant.with_model_error(self.model_gain, self.model_delay, self.model_noise_db)


@dataclass
class NoiseOptions:
    band: Annotated[
        tuple[float, float] | None, option("Band-pass the recording, in Hz.", "Recording", metavar="LOW HIGH")
    ] = None
    level: Annotated[float | None, option("Scale the recording to this RMS.", "Recording")] = None
    channel: Annotated[int | None, option("The channel to use, from 1 (default: the first).", "Recording")] = None
    noise_fs: Annotated[float | None, option("The rate of a recording that stores none, in Hz.", "Recording")] = None
    disturbance: Annotated[
        list[str] | None,
        option(
            "The error microphone, recorded with the noise and with the control off. It takes the place of --primary. "
            "Give it once for each noise.",
            "Recording",
        ),
    ] = None

    def sources(self, names: list[str]) -> list[Any]:
        from ..blocks import NoiseSource, Pair
        from ..graphs.systems.inputs import recordings_in
        from ..runtime import require

        noises = [
            NoiseSource(name, self.band, self.level, self.channel, self.noise_fs) for name in recordings_in(names)
        ]
        if not self.disturbance:
            return noises
        recorded = [NoiseSource(name, fs=self.noise_fs) for name in recordings_in(self.disturbance)]
        require(len(recorded) == len(noises), f"there are {len(noises)} noises, and {len(recorded)} disturbances.")
        return list(map(Pair, noises, recorded))


@dataclass
class InterferenceOptions:
    at_error: Annotated[
        str | None, option("A recording that only the error microphone hears, such as speech.", "Recording")
    ] = None
    at_reference: Annotated[str | None, option("One that only the reference microphone hears.", "Recording")] = None

    playback: Annotated[
        str | None, option("Wanted sound, such as music, which the same loudspeakers play.", "Recording")
    ] = None

    def sounds(self, recording: NoiseOptions) -> dict[str, Any]:
        from ..blocks import NoiseSource

        return {place: NoiseSource(name, fs=recording.noise_fs) for place, name in vars(self).items() if name}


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


def ranges(pairs: list[str] | None) -> dict[str, Any]:
    """``NAME=LOW..HIGH``, ``NAME=log:LOW..HIGH``, or choices."""
    from ..studies import Log

    found: dict[str, Any] = settings(pairs)
    for name, (first, *others) in found.items():
        if isinstance(first, str) and ".." in first and not others:
            low, high = map(_value, first.removeprefix("log:").split("..", 1))
            found[name] = Log(low, high) if first.startswith("log:") else (low, high)
    return found


def one_each(pairs: list[str] | None) -> dict[str, Any]:
    from ..runtime import require

    found = settings(pairs)
    for name, values in found.items():
        require(len(values) == 1, f"--set takes one value for {name}. Write a decimal with a point, as 0.5.")
    return {name: value for name, (value,) in found.items()}


def _value(text: str) -> Any:
    for read in (int, float):
        try:
            return read(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)
