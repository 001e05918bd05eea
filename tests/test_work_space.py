"""Arrays share the exported work space only while at most one of them is needed."""

import random as plain_random

import numpy as np
import pytest
from bodies import exported, loaded
from c_tools import needs

ARRAYS, LENGTH = 10, 40
HEAD = f"""
from antiphase.runtime.language.state import temporary
class Busy(Block):
{"".join(f"    a{k}: Array = temporary(){chr(10)}" for k in range(ARRAYS))}
    total: float = state(0.0)
    def setup(self, context):
        for k in range({ARRAYS}):
            setattr(self, f"a{{k}}", np.zeros({LENGTH}, complex if k % 3 == 0 else float))
"""


def busy_block(random):
    """Each array is written and later read, directly or through a view, in methods, branches and loops."""
    methods, unwritten = [], list(range(ARRAYS))

    def method(*lines):
        methods.append(f"    def m{len(methods)}(self, x):\n" + "".join(f"        {line}\n" for line in lines))
        return f"self.m{len(methods) - 1}(x)"

    def body(depth, known):
        lines, known = [], list(known)
        for _ in range(random.randint(3, 5)):
            choice, name = random.random(), f"v{random.getrandbits(20)}"
            if not known or (unwritten and choice < 0.3):
                known.append(f"self.a{unwritten.pop()}")
                write = f"{known[-1]}[:] = np.sin(np.arange({LENGTH}) * x + {len(unwritten)})"
                lines.append(random.choice([write, method(write)]))
            elif choice < 0.45:
                source = random.choice([one for one in known if "self" in one])
                view = random.choice([f"{source}[:]", method("self.total += 0.1", f"return {source}[:]")])
                lines.append(f"{name} = {random.choice([view, f'np.cumsum({source})'])}")
                known += [name] * 3
            elif choice < 0.7 and depth:
                head = random.choice(["for _ in range(2):", "if x > 0:", None])
                inner = body(depth - 1, known if head else [one for one in known if "self" in one])
                lines += [head, *(f"    {line}" for line in inner)] if head else [method(*inner)]
            else:
                read = f"np.sort({random.choice(known)}.real * x)[7] + {random.choice(known)}.sum().real"
                lines.append(f"self.total += {read}")
        return lines

    steps = []
    while unwritten:
        steps += body(3, [])
    output = "".join(f"        {line}\n" for line in (*steps, "return self.total"))
    return HEAD + "".join(methods) + f"    def output(self, x: Sample) -> Sample:\n{output}"


@needs("gcc")
@pytest.mark.parametrize("seed", range(4))
def test_generated_uses_of_temporary_arrays_give_the_same_in_c(seed, tmp_path):
    block = loaded(busy_block(plain_random.Random(seed)), f"busy{seed}.py")["Busy"]()
    x = np.random.default_rng(seed).normal(size=3)
    assert exported(block, tmp_path, x=x).process(x) == pytest.approx(block.process(x, engine="python"), rel=1e-9)
