"""Where temporary arrays lie. Those that are never needed at the same time share their memory."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from .form import (
    LARGEST_ON_THE_STACK,
    For,
    Function,
    Invoke,
    Jump,
    Kind,
    Local,
    Statement,
    Temporary,
    Type,
    While,
    blocks_of,
    statements_in,
    terms_in,
)
from .objects import Module
from .tidy import protect, tidy

Span = tuple[int, int]  # of steps, as if every call were written out in its place


@dataclass(eq=False)
class Tenant:
    """An array in the work space. A complex one lies among the real numbers, two to an element."""

    name: str
    type: Type
    size: int
    spans: list[Span] = field(default_factory=list)
    sides: set[bool] = field(default_factory=set)  # whether the interrupt needs it, the main loop, or both
    start: int = 0

    @property
    def area(self) -> Kind:
        return min(self.type.kind, Kind.REAL)

    @property
    def room(self) -> int:
        return self.size * (2 if self.type.kind is Kind.COMPLEX else 1)

    def meets(self, other: Tenant) -> bool:
        """The interrupt may come at any step of the main loop."""
        pairs = itertools.product(self.spans, other.spans)
        return len(self.sides | other.sides) > 1 or any(a[0] <= b[1] and b[0] <= a[1] for a, b in pairs)


class Layout:
    """The functions that are called, callees first, the ``tenants`` that each one names, and the ``work`` space."""

    def __init__(self, module: Module) -> None:
        self.functions: dict[str, Function] = {}
        self.tenants: dict[str, dict[str, Tenant]] = {}
        self.needs_work: dict[str, bool] = {}
        self._of_parts: dict[str, Tenant] = {}
        self._own: dict[Tenant, str] = {}  # the function whose variable it is
        self._step = 0
        for function in module.public:
            self._add(module, function)
            self._close(self._call(function), function)
        self.work = self._placed()

    def _add(self, module: Module, function: Function) -> None:
        if function.name in self.functions:
            return
        tidy(function)
        statements = list(statements_in(function.body))
        callees = [statement.function for statement in statements if isinstance(statement, Invoke)]
        for name in callees:
            self._add(module, module.functions[name])
        protect(function, module.functions)
        tenants = {
            name: Tenant(name, function.variables[name].type, size)
            for name, size in function.arrays.items()
            if size > LARGEST_ON_THE_STACK
        }
        self._own |= dict.fromkeys(tenants.values(), function.name)
        for term in (term for one in statements for term in terms_in(one) if isinstance(term, Temporary)):
            tenants[term.name] = self._of_parts.setdefault(term.name, Tenant(term.name, term.type, term.size))
        self.functions[function.name], self.tenants[function.name] = function, tenants
        self.needs_work[function.name] = bool(tenants) or any(self.needs_work[name] for name in callees)

    def _call(self, function: Function) -> dict[Tenant, Span]:
        """Goes through one call. Returns when it needs the arrays that outlast it."""
        needed: dict[Tenant, Span] = {}
        pointed_at: set[Tenant] = set()
        if self.needs_work[function.name]:
            needed = self._walk(function.body, function, pointed_at)
        needed |= {tenant: (needed[tenant][0], self._step) for tenant in pointed_at}
        self._close({tenant: needed.pop(tenant) for tenant in list(needed) if tenant in self._own}, function)
        return needed

    def _close(self, needed: dict[Tenant, Span], function: Function) -> None:
        for tenant, span in needed.items():
            tenant.spans.append(span)
            tenant.sides.add(function.in_interrupt)

    def _walk(self, block: list[Statement], function: Function, pointed_at: set[Tenant]) -> dict[Tenant, Span]:
        """An array is needed from its first use to its last, through all of a loop that uses it, and to the end of a
        function that keeps a pointer into it."""
        needed: dict[Tenant, Span] = {}
        tenants = self.tenants[function.name]
        for statement in block:
            first = self._step = self._step + 1
            inside = [self._walk(inner, function, pointed_at) for inner in blocks_of(statement)]
            if isinstance(statement, Invoke):
                inside.append(self._call(self.functions[statement.function]))
            names = {term.name for term in terms_in(statement) if isinstance(term, Local | Temporary)}
            named, within = {tenants[name] for name in names & tenants.keys()}, set().union(*inside)
            if _keeps_a_pointer(statement, function):
                pointed_at |= named | within
            throughout = named | within if isinstance(statement, For | While) else named
            for spans in (*inside, dict.fromkeys(throughout, (first, self._step))):
                for tenant, (start, end) in spans.items():
                    earlier = needed.get(tenant, (start, end))
                    needed[tenant] = min(earlier[0], start), max(earlier[1], end)
        return needed

    def _placed(self) -> Counter[Kind]:
        """The largest first, each in the lowest gap that it fits."""
        work, placed = Counter[Kind](), defaultdict[Kind, list[Tenant]](list)
        for tenant in sorted([*self._of_parts.values(), *self._own], key=lambda tenant: -tenant.room):
            for other in sorted(filter(tenant.meets, placed[tenant.area]), key=lambda other: other.start):
                if other.start < tenant.start + tenant.room:
                    tenant.start = max(tenant.start, other.start + other.room)
            placed[tenant.area].append(tenant)
            work[tenant.area] = max(work[tenant.area], tenant.start + tenant.room)
        return work


def _keeps_a_pointer(statement: Statement, function: Function) -> bool:
    if isinstance(statement, Jump):
        return bool(function.result and function.result.access)
    target = getattr(statement, "target", None)
    return isinstance(target, Local) and bool(function.variables[target.name].access)
