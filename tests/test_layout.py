import ast

import networkx as nx
import pytest
from support import ROOT

LAYERS = ["runtime", "blocks", "graphs", "studies", "cli"]
ROOMS = [
    "errors",
    "limits",
    "progress",
    "printing",
    "display",
    "storage",
    "language",
    "functions",
    "compiler",
    "engine",
    "export",
    "gradients",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_before_it_and_relatively(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for file in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level == len(file.relative_to(ROOT).parts):
                reached = {node.module.split(".")[0]} if node.module else {alias.name for alias in node.names}
                assert reached <= allowed, file
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert "antiphase" not in ast.unparse(node), file
    assert (ROOT / layer / "py.typed").exists()


def imports_in(node):
    """All but those for type annotations, and the one in Block.process."""
    if isinstance(node, ast.ImportFrom):
        yield node
    elif getattr(getattr(node, "test", None), "id", "") != "TYPE_CHECKING" and getattr(node, "name", "") != "process":
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child)


def test_the_runtimes_imports_go_one_way():
    graph, runtime = nx.DiGraph(), ROOT / "runtime"
    for file in set(runtime.rglob("*.py")) - {runtime / "__init__.py"}:
        for node in (node for node in imports_in(ast.parse(file.read_bytes())) if node.level):
            home = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in [home / alias.name for alias in node.names] if home.is_dir() else [home]:
                graph.add_edge(*(path.relative_to(runtime).with_suffix("").parts for path in (file, target)))
    assert not list(nx.simple_cycles(graph))
    assert all(ROOMS.index(user[0]) >= ROOMS.index(used[0]) for user, used in graph.edges)


def test_only_two_files_reach_into_numba():
    files = [file for layer in LAYERS for file in (ROOT / layer).rglob("*.py")]
    reaching = [
        file.name for file in files if any(f"numba.{part}" in file.read_text("utf-8") for part in ("core", "np"))
    ]
    assert sorted(reaching) == ["internals.py", "shortcuts.py"]
