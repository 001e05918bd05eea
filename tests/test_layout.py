import ast

import pytest
from support import ROOT

LAYERS = ["runtime", "blocks", "graphs", "studies", "cli"]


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
