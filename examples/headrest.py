"""A headrest with two loudspeakers: quiet at the ears, where there is no microphone, and a map of its reach."""

from dataclasses import replace

from antiphase import blocks as b
from antiphase.graphs import draw, system, virtual_sensing
from antiphase.studies import evaluate

ears = [(1.62, 0.47, 0.62), (1.62, 0.67, 0.62)]
room = replace(
    b.DAMPED_ROOM,
    speakers=[(1.77, 0.37, 0.62), (1.77, 0.77, 0.62)],
    mics=[(1.87, 0.52, 0.62), (1.87, 0.62, 0.62)],
    monitors=ears,
)
plant, noise = room.wave(fs=2000, seconds=0.25), b.AirConditioner()
g = system(virtual_sensing("fd-fxlms", noise, plant), noise, plant)

results = {
    "controlling the microphones": evaluate(system("fd-fxlms", noise, plant), seconds=20),
    "with virtual sensing": evaluate(g, plant.taps, seconds=20),
}

if __name__ == "__main__":
    draw(g, "out/examples/headrest.svg", opened=["y"])
    zone = results["with virtual sensing"].quiet_zone(db=10, around=ears[0])
    zone.plot().savefig("out/examples/headrest-map.png", dpi=110)
    for name, result in results.items():
        print(f"{name}: {result}")
    print(zone)
