"""The commands for a sound card."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from .commands import Model, Out, System, app, show
from .options import Taps, one_each, option, with_groups

Level = Annotated[float, option("The RMS of the noise with which it measures. Full scale is 1.")]


@dataclass
class CardOptions:
    device: Annotated[str | None, option("Its number in 'antiphase devices', or a part of its name.", "Sound card")] = (
        None
    )
    fs: Annotated[float, option("Its sample rate, in Hz.", "Sound card")] = 16000
    block: Annotated[int, option("The samples in each of its blocks. Fewer give less latency.", "Sound card")] = 128
    speaker: Annotated[list[int] | None, option("A loudspeaker's output, from 1 (default: 1).", "Sound card")] = None
    reference: Annotated[list[int] | None, option("A reference microphone's input.", "Sound card")] = None
    mic: Annotated[
        list[int] | None, option("An error microphone's input (default: the first that is free).", "Sound card")
    ] = None
    limit: Annotated[float, option("The largest sample that is played.", "Sound card")] = 0.5

    def build(self) -> Any:
        from ..studies import SoundCard

        device, references = (
            int(self.device) if self.device and self.device.isdecimal() else self.device,
            self.reference or [],
        )
        mics = self.mic or [min(set(range(1, len(references) + 2)) - set(references))]
        return SoundCard(device, self.fs, self.block, self.speaker or [1], references, mics, self.limit)


@app.command()
def devices() -> None:
    """List the sound cards."""
    from .. import studies

    found = studies.devices()
    if found:
        show(found)
    else:
        print("There is no sound card.")


@app.command()
@with_groups
def measure(
    out: Out, card: CardOptions, seconds: Annotated[float, option("How long to play.")] = 5.0, level: Level = 0.05
) -> None:
    """Measure the path from a card's loudspeakers to its microphones."""
    from .. import studies

    print(studies.measure(card.build(), out, seconds=seconds, level=level), f"Open {out / 'report.html'}", sep="\n")


@app.command()
@with_groups
def live(
    out: Out,
    card: CardOptions,
    system: System = "self-tuning",
    model: Model = None,
    taps: Taps = None,
    seconds: Annotated[float, option("How long to control, after listening and measuring.")] = 30.0,
    level: Level = 0.05,
    control_fs: Annotated[float | None, option("A lower rate for the controller, which divides --fs.")] = None,
    chosen: Annotated[
        list[str] | None,
        option("A parameter of the controller, such as step=0.05.", None, "--set", metavar="NAME=VALUE"),
    ] = None,
) -> None:
    """Cancel real noise through a sound card, and write a report."""
    from .. import studies

    options: Any = {"trained": model, "other_plant": True, "taps": taps, "parameters": one_each(chosen)}
    options |= {"announce": lambda line: typer.echo(line)}
    result = studies.live(card.build(), out, system, seconds=seconds, level=level, control_fs=control_fs, **options)
    print(f"{system}: {result}", f"Open {out / 'report.html'}", sep="\n")
