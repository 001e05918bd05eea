"""Users' text, kept as text."""

from __future__ import annotations

import re

MARKDOWN_MARKS = re.compile(r"([\\|`*<\[$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_]))")


def markdown_text(text: str) -> str:
    return MARKDOWN_MARKS.sub(r"\\\1", " ".join(text.split()))
