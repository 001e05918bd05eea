"""The symbols of the textbooks, by the class of a block and by the name of a wire."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...runtime import Element
from ...runtime.language.block import summary
from ...runtime.language.manual import entry
from ...runtime.language.netlist import Instance, Netlist
from .scheme import Kind, Node, Scheme
from .text import HAT, PRIME, Text, plain, spelled, subscripted, typeset

TIMES = "\N{MULTIPLICATION SIGN}"
CONTROL, MODEL, FILTER = "W(z)", "Ŝ(z)", "H(z)"
PRIMARY, SECONDARY, FEEDBACK, REFERENCE = "P(z)", "S(z)", "F(z)", "R(z)"
PATHS = PRIMARY, SECONDARY, FEEDBACK, REFERENCE
SUM = "\N{GREEK CAPITAL LETTER SIGMA}"
PACKAGE = __name__.partition(".")[0]


class Notation(NamedTuple):
    """An empty ``title`` leaves the block's caption. ``steering`` adds to its adaptation inputs."""

    title: str = ""
    rule: str = ""
    steering: tuple[str, ...] = ()
    is_adaptive: bool = False
    gives_weights: bool = False


def _adaptive(rule: str = "", *steering: str) -> Notation:
    return Notation(CONTROL, rule, steering, is_adaptive=True)


# A subclass has the entry of its nearest base.
BLOCKS = {
    "PrimaryPath": Notation(PRIMARY),
    "SecondaryPath": Notation(SECONDARY),
    "AcousticPath": Notation(REFERENCE),
    "FIR": Notation(FILTER),
    "MatrixFIR": Notation(FILTER),
    "VariableFIR": _adaptive("", "taps"),
    "FadingFIR": _adaptive("", "taps"),
    "LMSFilter": _adaptive("LMS"),
    "RLSFilter": _adaptive("RLS"),
    "RobustLMS": _adaptive("RobustLMS"),
    "FineTuneFilter": _adaptive("FineTuneFilter"),
    "Register": Notation("z⁻¹", gives_weights=True),
    "Product": Notation(TIMES),
}
WIRES = {"xf": f"x{PRIME}", "mu": "\N{GREEK SMALL LETTER MU}", "alpha": "\N{GREEK SMALL LETTER ALPHA}", "weights": "w"}
CAPTIONS = {"NoiseSource": "Noise"}
MODEL_WIRES = ("s_hat", "model")
INDEXED_NAME = re.compile(r"([A-Za-z])(_hat)?(?:_([A-Za-z0-9]+)|(\d+))?")


def notation_of(block: Element) -> Notation:
    """Any controller that reads x and e is an adaptive filter, with its own caption as the rule."""
    for cls in type(block).__mro__:
        if cls.__module__.startswith(f"{PACKAGE}.") and cls.__name__ in BLOCKS:
            return BLOCKS[cls.__name__]
    return _adaptive(block.caption(), "e") if block.interface().inputs.keys() == {"x", "e"} else Notation()


def steering_inputs(block: Element) -> set[str]:
    """Declared inputs, or else those that a block with a direct input reads only in ``update``."""
    interface = block.interface()
    late = set(interface.delayed if interface.direct else ()) - set(interface.direct)
    return {*block.adaptation_inputs, *notation_of(block).steering} or late


def symbol(name: str, argument: str = "") -> Text:
    """``d_hat`` is d with a hat, and ``x_clean`` has a subscript. A word stays a word, and takes no argument."""
    if name in WIRES:
        return typeset(WIRES[name] + argument)
    if not (found := INDEXED_NAME.fullmatch(name)):
        return plain(name)
    letter, hat, index, number = found.groups()
    text = typeset(letter + HAT * bool(hat) + argument)
    return subscripted(text, index or number) if index or number else text


def set_titles(scheme: Scheme, netlist: Netlist) -> None:
    """Name the filters for the part that they play, and number different things that would read the same."""
    blocks = {node: node.instance.block for node in scheme.nodes if node.instance}
    for node, block in blocks.items():
        found = notation_of(block)
        node.title = typeset(SUM if block.signs_of_inputs() and node.kind is Kind.CIRCLE else found.title)
        node.title = node.title or typeset(CAPTIONS.get(block.caption(), block.caption()))
        node.rule, node.is_adaptive = plain(found.rule), found.is_adaptive
        is_path = node.is_acoustic and found.title == FILTER  # inside an opened path
        if found.title == REFERENCE or is_path:
            node.title = typeset(_path_title(scheme, node))
    paths = [(spelled(node.title), _taps(block)) for node, block in blocks.items() if spelled(node.title) in PATHS]
    for node, block in blocks.items():
        if spelled(node.title) == FILTER:
            node.title = typeset(_filter_title(scheme, node, _taps(block), paths, netlist))
        elif node.is_adaptive and any(
            link.port == "taps" and link.net.name in MODEL_WIRES for link in scheme.inputs(node)
        ):
            node.title, node.is_adaptive = typeset(MODEL), False
    _number(blocks)


def _taps(block: Element) -> Any:
    return next(iter(block.parameters().values()), None)


def _is_same(one: Any, other: Any) -> bool:
    return isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and np.array_equal(one, other)


def _path_title(scheme: Scheme, node: Node) -> str:
    """By the path that it lies in, or else by whether its sound is the controller's and meets an error microphone."""
    assert node.instance
    for outer in node.instance.lineage()[:-1]:
        title = notation_of(outer.block).title
        if title in (PRIMARY, SECONDARY):
            return title
        if title == REFERENCE and outer.name not in node.frames:  # drawn alone, with nothing to tell its part by
            return FILTER
    upstream, passed = node, set()
    while upstream.is_acoustic and upstream not in passed and (links := scheme.inputs(upstream)):
        passed.add(upstream)
        upstream = links[0].driver
    to_error = any(link.reader.gives_error for link in scheme.links if link.driver is node)
    if upstream.is_acoustic:
        return PRIMARY if to_error else REFERENCE
    return SECONDARY if to_error else FEEDBACK


def _filter_title(scheme: Scheme, node: Node, taps: Any, paths: list[tuple[str, Any]], netlist: Netlist) -> str:
    if any(_is_same(taps, model) for model in _models(netlist)):
        return MODEL
    for title, response in paths:
        if _is_same(taps, response):
            return title[0] + HAT + title[1:]
    return CONTROL if any(net.name == "y" for net in scheme.outputs(node)) else FILTER


def _models(netlist: Netlist) -> Iterator[Any]:
    return (wiring.block.parameters().get("model") for wiring in netlist.wirings.values())


def _number(blocks: dict[Node, Element]) -> None:
    """Copies of one fixed filter share a number, and a model has that of its path. Each adaptive filter has its own."""
    groups: dict[Text, dict[object, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node, block in blocks.items():
        if node.kind is not Kind.CIRCLE and node.title and not node.title[-1].level:
            groups[node.title][node if node.is_adaptive else _identity(node, block)].append(node)
    for title, things in groups.items():
        modelled = list(groups.get(typeset(unicodedata.normalize("NFD", spelled(title)).replace(HAT, "")), ()))
        order = modelled if things.keys() <= set(modelled) else list(things)
        for thing, nodes in things.items() if len(order) > 1 else ():
            for node in nodes:
                node.title = subscripted(title, str(order.index(thing) + 1))


def _identity(node: Node, block: Element) -> object:
    values = list(block.parameters().values())
    if node.title[0].italic:
        return values[0].tobytes() if values and isinstance(values[0], np.ndarray) else None
    if not spelled(node.title)[-1].isalpha():  # a subscript on a number would mislead
        return None
    return tuple(value.tobytes() if isinstance(value, np.ndarray) else repr(value) for value in values)


def hint(instance: Instance) -> str:
    """A block's name, its equation and its parameters, a line each."""
    block = instance.block
    cls: type = type(block)
    lines = [f"{cls.__name__.lstrip('_')} '{instance.name}'", " ".join(entry(cls).equation.split())]
    lines += [f"{name} = {summary(value)}" for name, value in block.parameters().items()]
    return "\n".join(filter(None, lines))
