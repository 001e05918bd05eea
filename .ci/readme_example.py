"""Runs the README's Python example and its command on a generated recording, in the present folder."""

import re
import shlex
import sys
from pathlib import Path

import soundfile

from antiphase import blocks as b
from antiphase.cli import main
from antiphase.runtime import Part, state


class Total(Part):
    """With no ``__future__`` import, a newer Python keeps this annotation in another place."""

    value: float = state(0)


assert isinstance(Total()._start({}).value, float)
soundfile.write("fan.wav", b.AirConditioner().process(fs=16000, samples=64_000), 16000)
readme = Path(sys.argv[1]).read_text("utf-8")
exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
main(shlex.split(re.search(r"```sh\nantiphase (.*)\n", readme)[1]))
