"""Every supervised system on the proving ground. Prints the table in docs/supervision.md.

python benchmarks/proofs.py SEED SCENES [SYSTEM ...]
"""

import sys

from antiphase import blocks as b
from antiphase.studies import prove
from antiphase.studies.tables import to_markdown

SYSTEMS = (
    "self-tuning", "fxnlms", "fxlms", "plain_nlms", "fd-fxlms", "subband-fxlms", "fxap", "fxrls", "asl-fxlms",
    "hybrid", "sfanc",
)  # fmt: skip


def plain_nlms(model, taps):
    """The textbook rule, with a floor that hardly counts, as a user's own controller."""
    return b.Supervised(b.FxNLMS(model, taps, step=0.05, regularisation=1e-9), model)


if __name__ == "__main__":
    rows = []
    for name in sys.argv[3:] or SYSTEMS:
        proof = prove(globals().get(name, name), int(sys.argv[2]), int(sys.argv[1]), announce=lambda line: None)
        print(proof, file=sys.stderr, flush=True)
        rows.append(proof.figures())
    print(to_markdown(rows))
