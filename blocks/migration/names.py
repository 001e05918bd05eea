"""What a block inside a built-in wiring was called in an earlier release."""

from __future__ import annotations

import re

from ...runtime.language.netlist import Instance

# For each built-in wiring: patterns for the later names inside it, and what they were. The first that fits counts.
Renamed = dict[str, dict[str, str]]
LISTENING = {
    r"\.(?:asl|cnn|s_hat)\.centred": ".centred",
    r"\.error\.audible": ".audible",
    r"\.error\.out(.*)": r".error\1",
}
IN_VERSION_2: Renamed = {
    "ASLFxLMS": LISTENING,
    "Hybrid": LISTENING | {r"\.y_Af(.*)": r".asl_heard\1"},
    "Supervised": {r"\.wanted(.*)": r".unguarded\1"},
    "OnlinePathModel": {r"\.checked": ".model", r"\.alarm(.*)": r".urgency\1"},
    "FLANN": {r"\.filter(.*)": r".out\1"},
    "SelfTuning": {r"\.trusted": ".weights"},
    "SFANC": {r"\.adaptive": ".adaptive.filter", r"\.(xf|centred|scaled/b)": r".adaptive.\1"},
}
IN_VERSION_1: Renamed = IN_VERSION_2 | {
    "MultichannelFxLMS": {r"\..*": ""},
    "FilterBank": {r"\.each": ".out"},
    "FxGMN": {r"\.(xf|scaled|mu|filter)(.*)": r".out.\1\2"},
    "PhaseTrackingFilter": {r"\.out\.(?:old|new)\.out": ".out.out", r"\.out\.old/taps": ".out/taps"},
    "OnlinePathModel": {r"\.identified": ".model"} | IN_VERSION_2["OnlinePathModel"],
    "ASLFxLMS": LISTENING | {r"\.asl(\..*)": r"\1"},
    "Hybrid": LISTENING
    | {r"\.asl\.xf(.*)": r".loaded_f\1", r"\.y_Af(.*)": r".adaptive_f\1", r"\.(?:asl|cnn)(\..*)": r"\1"},
    "AcousticPath": {r"\.state0/x": ".out/a/b", r"\.state1/x": ".out/b/b"},
}


def earlier_name(name: str, instance: Instance, renamed: Renamed) -> str:
    """Renamed from the innermost wiring outwards."""
    for wiring in reversed(instance.lineage()[:-1]):
        rules = next((renamed[c.__name__] for c in type(wiring.block).__mro__ if c.__name__ in renamed), {})
        rest = name.removeprefix(wiring.name)
        earlier = (match.expand(was) for pattern, was in rules.items() if (match := re.fullmatch(pattern, rest)))
        name = wiring.name + next(earlier, rest)
    return name
