"""A long expression as one box with its formula, where a box for each operator would hide what it says."""

from __future__ import annotations

import re
import string
from collections.abc import Collection

from ...runtime.language.arithmetic import Add, Constant, Gain, Product, Select
from ...runtime.language.operators import Formula, Rearranged
from .scheme import Kind, Link, Net, Node, Scheme
from .text import Text, is_symbol, plain, spelled, typeset

OPERATORS = (Add, Constant, Gain, Product, Select, Formula, Rearranged)
MOST_APART = 2  # sums, products and gains keep their own symbols up to this many in an expression
SUMMED, MULTIPLIED, WHOLE = range(3)  # how tightly an expression binds
MINUS, DOT = "\N{MINUS SIGN}", "\N{MIDDLE DOT}"


def merge_formulas(scheme: Scheme, kept: Collection[str]) -> None:
    """Operators that are joined by wires with no name and one reader merge, unless they are in ``kept``."""
    inner = {
        link.driver: link
        for link in scheme.links
        if _is_operator(link.driver) and _is_operator(link.reader) and link.driver.frames == link.reader.frames
        if not link.net.label and len(scheme.readers(link.net)) == 1 and link.driver.name not in kept
    }
    for root in [node for node in scheme.nodes if _is_operator(node) and node not in inner]:
        members = [root]
        for member in members:
            members += [node for node, link in inner.items() if link.reader is member]
        blocks = [member.instance.block for member in members if member.instance]
        is_plain = all(isinstance(block, Add | Product | Gain | Constant) for block in blocks)
        if len(members) > MOST_APART or not is_plain:
            _Merger(scheme, members).merge()


def _is_operator(node: Node) -> bool:
    return node.instance is not None and isinstance(node.instance.block, OPERATORS) and not node.gives_error


class _Merger:
    def __init__(self, scheme: Scheme, members: list[Node]) -> None:
        self.scheme, self.members, self.root = scheme, members, members[0]
        self.links: dict[Net, Link] = {}
        outer = [link.net for link in scheme.links if link.reader in members and link.driver not in members[1:]]
        taken = {spelled(net.symbol)[:1] for net in outer if is_symbol(net.symbol)}
        self.letters = [letter for letter in string.ascii_letters if letter not in taken]

    def merge(self) -> None:
        operands = sum(len(self.scheme.inputs(member)) for member in self.members) - len(self.members) + 1
        ports = (len(self.scheme.inputs(m)) == len(m.instance.inputs) for m in self.members if m.instance)
        if operands > len(self.letters) or not all(ports):  # too long to read, or with a hidden operand
            return
        self.root.title, self.root.kind = self.expression(self.root)[0], Kind.BOX
        self.root.hint = f"'{self.root.name}'\n{spelled(self.root.title)}"
        for member in self.members[1:]:
            self.scheme.remove(member)
        self.scheme.links = [link for link in self.scheme.links if link.reader is not self.root]
        self.scheme.links += self.links.values()

    def operand(self, link: Link, binding: int) -> Text:
        if link.driver in self.members[1:]:
            text, found = self.expression(link.driver)
            return text if found >= binding else (*plain("("), *text, *plain(")"))
        if link.net not in self.links:
            label = link.net.symbol if is_symbol(link.net.symbol) else typeset(self.letters.pop(0))
            self.links[link.net] = Link(link.net, self.root, spelled(label), label, link.adapts)
        return self.links[link.net].label

    def expression(self, node: Node) -> tuple[Text, int]:
        assert node.instance
        block, links = node.instance.block, self.scheme.inputs(node)
        if isinstance(block, Add):
            first, second = (MINUS if sign == "-" else "+" for sign in block.signs)
            left = plain(first.strip("+")) + self.operand(links[0], MULTIPLIED if first == MINUS else SUMMED)
            return left + plain(f" {second} ") + self.operand(links[1], MULTIPLIED), SUMMED
        if isinstance(block, Product):
            return self.operand(links[0], MULTIPLIED) + plain(DOT) + self.factor(links[1]), MULTIPLIED
        if isinstance(block, Gain):
            return plain(block.caption()[2:] + DOT) + self.factor(links[0]), MULTIPLIED
        if isinstance(block, Formula):
            return self.written_out(block.caption(), {link.port: link for link in links})
        if isinstance(block, Select):
            return self.operand(links[0], WHOLE) + plain(block.caption()), WHOLE
        if isinstance(block, Rearranged):
            return plain(f"{block.caption()}(") + self.operand(links[0], SUMMED) + plain(")"), WHOLE
        return plain(block.caption()), WHOLE

    def written_out(self, formula: str, links: dict[str, Link]) -> tuple[Text, int]:
        is_call, is_infix = formula.endswith(")"), formula.startswith("a ")
        text: Text = ()
        for piece in re.split(r"(?<![\w.'])([a-z])(?![\w='])", formula):
            text += self.operand(links[piece], SUMMED if is_call else WHOLE) if piece in links else plain(piece)
        return text, SUMMED if is_infix and formula[2] in "<>" else MULTIPLIED if is_infix else WHOLE

    def factor(self, link: Link) -> Text:
        """On the right of a product, anything but another product needs its brackets: a·(b @ c) is not a·b @ c."""
        is_product = link.driver.instance is not None and isinstance(link.driver.instance.block, Product | Gain)
        return self.operand(link, MULTIPLIED if is_product else WHOLE)
