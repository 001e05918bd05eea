"""Positions along one axis that keep given distances, as a linear programme."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
import scipy


class Spacing:
    """Every rule is about the difference of two positions, so whole distances give whole positions."""

    def __init__(self) -> None:
        self.rules = nx.DiGraph()
        self.wishes: list[tuple[Hashable, Hashable, int, float]] = []

    def require(self, first: Hashable, second: Hashable, distance: int, **notes: Any) -> None:
        """``second`` lies at least this far beyond ``first``."""
        if not self.rules.has_edge(first, second) or self.rules.edges[first, second]["weight"] < distance:
            self.rules.add_edge(first, second, weight=distance, **notes)

    def require_if_possible(self, first: Hashable, second: Hashable, distance: int) -> None:
        if not nx.has_path(self.rules, second, first):
            self.require(first, second, distance)

    def prefer(self, first: Hashable, second: Hashable, distance: int, weight: float) -> None:
        """The same as a wish: each unit that is missing costs ``weight``."""
        self.wishes.append((first, second, distance, weight))

    def pull(self, first: Hashable, second: Hashable, distance: int, weight: float) -> None:
        """A wish for exactly this distance."""
        self.prefer(first, second, distance, weight)
        self.prefer(second, first, -distance, weight)

    def solve(self, origin: Hashable) -> dict[Any, int]:
        index = {name: place for place, name in enumerate(self.rules)}
        limits = [*self.rules.edges(data="weight"), *(wish[:3] for wish in self.wishes)]
        rows, slack = np.arange(len(limits)), np.arange(len(self.wishes))
        firsts, seconds = ([index[limit[end]] for limit in limits] for end in (0, 1))
        matrix = scipy.sparse.coo_array(
            (
                np.repeat([1.0, -1.0, -1.0], [len(rows), len(rows), len(slack)]),
                (np.r_[rows, rows, len(rows) - len(slack) + slack], np.r_[firsts, seconds, len(index) + slack]),
            ),
            shape=(len(rows), len(index) + len(slack)),
        )
        costs = np.r_[np.zeros(len(index)), [wish[3] for wish in self.wishes]]
        bounds = [(0, 0) if name == origin else (None, None) for name in index] + [(0, None)] * len(slack)
        found = scipy.optimize.linprog(costs, matrix, [-limit[2] for limit in limits], bounds=bounds, method="highs-ds")
        return {name: round(found.x[place]) for name, place in index.items()}
