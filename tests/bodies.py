"""Generated block bodies, and a way to run many of them in one block: in Python, compiled, in C and on wires.

``python tests/bodies.py COUNT SEED ENGINE ...`` makes a long run, and prints each difference and each kind of refusal.
"""

import ast
import cmath
import contextlib
import functools
import inspect
import itertools
import linecache
import math
import random as plain_random
import re
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from unittest import mock

import numpy as np

from antiphase import blocks as b
from antiphase import runtime
from antiphase.graphs import Graph, export
from antiphase.graphs.firmware import exporting
from antiphase.runtime import AntiphaseError
from antiphase.runtime.functions.table import TABLE

ARGUMENTS = "x, k, v, u, z, P, M, T, s"
NAN, INFINITY = 7e8, 8e8  # what stands for them on a wire
BLOCK = f"""
def on_a_wire(value):
    return {NAN} if value != value else min(max(value, -{INFINITY}), {INFINITY})
class Body(Block):
    s: Array = derived()
    result: Array = scratch()
    def setup(self, context):
        self.result, self.s = np.zeros(SIZE, complex), SPECIAL
        context.produce(2 * SIZE)
    def output(self, row: Vector) -> Vector:
        x, k, v, u, T = row[0], int(row[1]), row[2:6], row[6:10], row[10:34].reshape((2, 3, 4))
        z, M, P = row[34:38] + 1j * row[38:42], row[42:48].reshape((2, 3)), row[48:57].reshape((3, 3))
        s = self.s[k]
CALLS
        parts = np.concatenate((self.result.real, self.result.imag))
        for place in range(len(parts)):
            parts[place] = on_a_wire(parts[place])
        return parts
"""
SPECIAL = np.lib.stride_tricks.sliding_window_view([-0.0, 1.5, 0.0, np.nan, -np.inf, np.inf, -2.0], 4).copy()
GIVEN = np.random.default_rng(0).normal(size=(4, 57))
GIVEN[:, 1] = range(4)
GIVEN[:, 48:] = [(root @ root.T + np.eye(3)).ravel() for root in GIVEN[:, 48:].reshape(-1, 3, 3)]
EXAMPLES = [example for entries in TABLE.values() for entry in entries for example in entry.examples]
INSTEAD = {
    "x": "k -k s[0] s[3] u[1] 2 -0.5 (x>0) np.float32(x) z[0] np.rint(x) math.floor(x) math.cos(x) len(v) np.int16(k)",
    "v": """s s[::-1] z np.rint(v) (v>0) v.astype(np.float32) np.array([k,1,-2,k-3]) v[::-1] T[1,0] T[:,1,::2].ravel()
        (v*3).astype(int) v[2:2] v[:1] v[:k] v[v>0] np.where(v>0,s,v) M T [x,1,-2,k]
        (x,1.0,-2.0,0.5) [v[j]*(j-1)for(j)in(range(4))]""",
    "M": "M[::-1] M.T T[:,:,0] np.rint(M) (M>0) M*z[0] M.astype(np.float32) M*s[:3] M[:,:0] T v [P[0],z[1:]]",
    "T": "T[::-1] T.T np.rint(T) T*z T*s (T>0) T[:,:1] T[:,:,::2] M T.astype(np.float32)",
    "P": "P.T P*z[0] P[::-1,::-1] P.astype(np.float32) np.eye(3)",
}
# Values for the parameters of NumPy's functions, whether the table's forms have them or not.
OPTIONS = {
    "axis axes source destination": "None 0 -1 1 -2 (0,1) (-1,0) (1,) [1,0] (2,0,1) ()",
    "axis1 axis2 offset k": "0 1 -1 2 -3 k",
    "keepdims deg upper hermitian endpoint wrap stable copy returned retstep full_matrices compute_uv": "True False",
    "shift repeats reps pad_width window_shape indices obj": "0 -1 7 k (1,2) (2,) [2,0] np.array([1,2]) ((1,2),(0,1))",
    "n num M ndmin ddof correction decimals ndigits start initial step stop mod": "0 1 3 -1 k None",
    "dtype": "float complex int bool np.float32",
    "order": "'F' 'C' 'K'",
    "ord p": "None 1 2 -1 0 0.5 3 np.inf -np.inf 'fro' 'nuc'",
    "mode": "'same' 'valid' 'full' 'wrap' 'clip' 'edge' 'symmetric' 'mean' 'complete' 'r'",
    "norm": "'ortho' 'forward' 'backward' None",
    "side kind method UPLO": "'right' 'left' 'stable' 'nearest' 'U'",
    "q": "0 1 0.37 [0.2,0.9] (1,0)",
    "a_min a_max left right period posinf neginf nan prepend append rcond rtol tol": "None 0.3 x v",
    "where": "v>0 True",
    "weights": "abs(v) abs(M) abs(T)",
    "shape": "3 (2,2) [4,6] (-1,2)",
}
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<", "<=", "==", "!=", "&", "|", "^"]
NOT_FOR_WIRES = r";|\bs\b|math\.|float32|int16|np.array\(|(?<![.\w])(len|int|float|complex|bool|round|sum)\("
NOT_FOR_WIRES += r"|k\]\) [=!]= \(?-?k"  # Python compares a list with an int as a whole, and a signal is no int
CHOOSING = r"(np\.(a?m(in|ax)(imum)?|fm(in|ax)|clip|median|sort|percentile|quantile|fft\.\w+fft|fft\.fft))\("
INDICES = """: : : ::-1 1: ... None 0 -1 k%2 [1,0] [0] (1,0) np.array([k%2,-1]) np.array([[0],[1]]) v>0 v>-9 M[0]>-9
    M[:,0]>-9 np.array([True,False]) [True,True,False] M>-9"""
INDEXED = [
    "T[{}]",
    "a = T * 1; a[{}] = x; a",
    "a = T * 1; a[{0}] += T[{0}] * 2; a",
    "a = T * 1; a[{0}] = a[{0}][::-1]; a",
]
STATEMENTS = [
    "a = [v]; a.append(u); np.stack(a)",
    "a = [x, x]; a[0] = 1.0; np.array(a)",
    "a = (v); c = (a, u); a = u * 2; np.hstack(c)",
    "a = [0, 2]; (P)[a]",
    "np.divide(v, u, out=np.zeros(4), where=(v) > 0)",
    "sum([a * c for a, c in zip(v, u)])",
    "np.array([j * a for j, a in enumerate(v, start=1)])",
    "np.array([(v)[i] * u[j] for i in range(4) for j in range(i, 4) if j != 2])",
    "np.concatenate([(v)[:j] for j in range(3)])",
    "np.array(2 * [x, 1.0])",
    "a = (v) * 1; a[1:] += a[:-1]; a",
    "a = (v) * 1; c = a[::2]; c *= x; a",
    "a = (v) * 1; a[a > 0] *= 0.5; a",
    "a = (v) * 1; a[u > 0] = u[u > 0]; a",
    "a = (T) * 1; c = ~(a[..., 0] < x); a[c] = -a[c]; a",
    "(M)[np.isfinite(M) & (M > x)].sum()",
    "a = (v) * 1; a[::-1] = a; a",
    "a = (v) * 1; c = a; a = a + 1; c[0] = x; a + c",
    "a = (v) * 1; a[k], a[0] = a[0], a[k]; a",
    "a = (M) * 1; c = a.T.reshape(-1); c[1] = x; a",
    "a = (M) * 1; c = a[:, ::2].reshape(-1, 1); a[0, 0] = x; c",
    "a = (P) * 1; c = np.diag(a); a *= 2; c",
    "a = (T) * 1; c = np.moveaxis(a, 0, 2); c[0] -= c[1]; a",
    "a = (T) * 1; a[k % 2, :, 1:] = a[0, :, :-1]; a",
    "a = np.zeros(4, np.bool_); a[k] = (x) > 0; abs(a) * (v) + (a > 0)",
    "a = np.ones(4, np.bool_); a[1:] = u[1:] > (x); np.maximum(a, a[::-1]) * 1 + (a == 0)",
    "np.copysign(1.0, v)",
    "np.full((*(M).shape, 2), x)",
    "np.array([a for a in reversed(v)])",
    "(T).mT",
    "-(v)",
    "~(v)",
    "(x) if (x) else u[0]",
    "(v)[k:].sum() + (v)[-k:].size",
]
# The exporter works out the range of each integer, and these uses go wrong if that is too narrow.
RANGED = [
    "({}) == 0", "({}) > 0", "({}) < 2", "({}) >= k", "np.minimum({}, 1) * 1", "np.maximum({}, 0) * 1", "abs(({}) - 1)",
    "(({}) - 2) % 3", "(({}) - 1) // 2", "v[(({}) - 1) % 4]", "v[np.clip({}, 0, 3) - 2]", "(({}) * 3 - 1) & 6",
]  # fmt: skip


def with_other_options(entry):
    """Its examples, each with one argument changed or added: by name, and by position."""
    values = {name: texts.split() for names, texts in OPTIONS.items() for name in names.split()}
    try:
        names = list(inspect.signature(entry.function).parameters)
    except (TypeError, ValueError):
        return
    for example in entry.examples:
        for place, name in enumerate(names):
            for value, by_name in itertools.product(values.get(name, ()), (True, False)):
                tree, given = ast.parse(example), ast.parse(value, mode="eval").body
                for call in [n for n in ast.walk(tree) if ast.unparse(getattr(n, "func", tree)) == entry.name]:
                    call.keywords = [keyword for keyword in call.keywords if keyword.arg != name]
                    if by_name:
                        call.keywords.append(ast.keyword(name, given))
                    elif place <= len(call.args):
                        call.args[place : place + 1] = [given]
                yield ast.unparse(tree).replace("\n", "; ")


@functools.cache
def optioned():
    """Those that NumPy takes, by the entry's name."""
    found = {e.name: list(filter(_runs, sorted({*with_other_options(e)}))) for group in TABLE.values() for e in group}
    return {name: bodies for name, bodies in found.items() if bodies}


def _runs(body):
    with contextlib.suppress(Exception):
        return 0 < in_numpy(body)[0].size <= 100


def generated(random):
    """A body that NumPy runs, and whose result has one shape and does not hang on rounding, or on the sign of a zero
    from a tie or an FFT. NumPy leaves that to the processor."""

    def varied(text, depth):
        def instead(match):
            if random.random() < 0.5:
                return match[0]
            if depth and random.random() < 0.3:
                return f"({expression(depth - 1)})"
            return f"({random.choice(INSTEAD[match[0].replace('u', 'v')].split())})"

        return re.sub(r"(?<![.'\w])\b[xvuMTP]\b", instead, text)

    def expression(depth):
        if random.random() < 0.3:
            return varied(f"{random.choice('xxvM')} {random.choice(OPERATORS)} {random.choice('xxv')}", depth)
        if random.random() < 0.25:
            return varied(random.choice(random.choice([*optioned().values()])), 0)
        return varied(random.choice([example for example in EXAMPLES if ";" not in example]), depth)

    is_ranged, is_indexed = random.random() < 0.15, random.random() < 0.1
    while True:
        body = varied(random.choice(STATEMENTS), 1) if random.random() < 0.15 else expression(1)
        if is_indexed:
            body = random.choice(INDEXED).format(", ".join(random.choices(INDICES.split(), k=random.randint(1, 4))))
        elif is_ranged:
            if not _is_whole(body):
                continue
            body = random.choice(RANGED).format(body)
        for text in (body, f"np.sum({body})"):
            try:
                without_blas = text.replace(
                    "np.dot(", "(lambda a, b: np.dot(a, b) if np.ndim(a) * np.ndim(b) else a * b)("
                )
                rounded = (
                    re.sub(r"np.fft.\w*fft(?=\()", rf"rounded_otherwise(\g<0>, {n})", without_blas) for n in (1, -1)
                )
                found, moved = in_numpy(text), GIVEN * (1 + 1e-12 * (np.arange(57) != 1))
                is_steady = all(agree(found, in_numpy(other, moved), 1e-8) for other in rounded)
            except Exception:
                continue
            if 0 < found[0].size <= 100 and is_steady and not _hangs_on_a_zeros_sign(text):
                return text


def _is_whole(expression):
    with contextlib.suppress(Exception):
        return in_numpy(f"np.asarray({expression}).dtype.kind in 'bi'").all()


def _hangs_on_a_zeros_sign(body):
    with contextlib.suppress(Exception):
        signed = (re.sub(CHOOSING, rf"with_zeros({zero}, \g<1>)(", body) for zero in ("0.0", "-0.0"))
        return not agree(*map(in_numpy, signed), 1e-8)


def rounded_otherwise(function, sign):
    return lambda *arguments, **options: function(*arguments, **options) * (1 + sign * 1e-14) + sign * 1e-15


def with_zeros(zero, function):
    def signed(*arguments, **options):
        result = np.array(function(*arguments, **options))
        for part in (result.real, result.imag)[: 1 + np.iscomplexobj(result)]:
            part[part == 0] = zero
        return result[()]

    return signed


def on_a_wire(values):
    real, imaginary = (
        np.clip(np.nan_to_num(part, nan=NAN), -INFINITY, INFINITY) for part in (values.real, values.imag)
    )
    return real + 1j * imaginary


def agree(one, other, tolerance, mixes_all=False):
    """Whether a part of a complex number, or a result that ``mixes_all`` its inputs, overflows to NaN or to infinity
    is each library's choice."""
    one, other = on_a_wire(one), on_a_wire(other)
    is_lost = (np.minimum(abs(one), abs(other)) >= NAN) & (mixes_all | (one.imag != 0) | (other.imag != 0))
    return (is_lost | np.isclose(one, other, tolerance, tolerance)).all()


def loaded(source, file):
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)  # as a notebook keeps a cell
    scope = {**vars(runtime), "np": np, "math": math, "cmath": cmath, "SPECIAL": SPECIAL, "__name__": "bodies"}
    scope |= {"with_zeros": with_zeros, "rounded_otherwise": rounded_otherwise}
    exec(compile(source, file, "exec"), scope)
    return scope


def _function(number, body):
    """On one line, so that a message's line says which it is."""
    *lines, last = body.split("; ")
    return f"def f{number}({ARGUMENTS}): {'; '.join([*lines, f'return {last}'])}\n"


def in_numpy(body, given=GIVEN):
    function, found = loaded(_function(0, body), "body.py")["f0"], []
    for row in given.copy():
        x, k, v, u, z = row[0], int(row[1]), row[2:6], row[6:10], row[34:38] + 1j * row[38:42]
        matrices = row[48:].reshape(3, 3), row[42:48].reshape(2, 3), row[10:34].reshape(2, 3, 4)
        with warnings.catch_warnings(action="ignore"):
            found.append(function(x, k, v, u, z, *matrices, SPECIAL[k].copy()))
    return np.array(found).astype(complex, casting="same_kind")


def exported(block, folder, **inputs):
    in_python = functools.partial(runtime.Simulation, engine="python")  # so that only C is on trial
    with mock.patch.object(exporting, "Simulation", in_python):
        return export(block, folder, precision="float64", inputs=inputs).block


def _run(block, engine):
    if engine != "c":
        return block.process(GIVEN, engine=engine)
    with tempfile.TemporaryDirectory() as folder:
        return exported(block, folder, row=GIVEN).process(GIVEN)


def outcomes(bodies, engine):
    """For each body: its results, or the message that refuses it. That must name the body's own line."""
    shapes, found = [in_numpy(body).shape[1:] for body in bodies], {}
    ends, file = np.cumsum([0, *map(math.prod, shapes)]), f"bodies{zlib.crc32(repr(bodies).encode())}.py"
    while len(found) < len(bodies):
        left = [k for k in range(len(bodies)) if k not in found]
        places = {
            k: f"[{ends[k]}:{ends[k + 1]}].reshape({shapes[k]})[...]" if shapes[k] else f"[{ends[k]}]" for k in left
        }
        calls = "\n".join(f"        self.result{places[k]} = f{k}({ARGUMENTS})" for k in left)
        source = "".join(map(_function, range(len(bodies)), bodies)) + BLOCK.replace("CALLS", calls)
        try:
            with warnings.catch_warnings(action="ignore"):
                real, imaginary = np.split(
                    _run(loaded(source.replace("SIZE", str(ends[-1])), file)["Body"](), engine), 2, 1
                )
        except Exception as error:
            line = isinstance(error, AntiphaseError) and re.match(rf"{file}:(\d+): ", str(error))
            if line and int(line[1]) - 1 in left:
                found[int(line[1]) - 1] = str(error)[line.end() :]
            elif len(left) == 1:
                found[left[0]] = error
            else:
                for half in (left[: len(left) // 2], left[len(left) // 2 :]):
                    found |= zip(half, outcomes([bodies[k] for k in half], engine), strict=True)
        else:
            found |= {k: (real + 1j * imaginary)[:, ends[k] : ends[k + 1]].reshape(-1, *shapes[k]) for k in left}
    return [found[k] for k in range(len(bodies))]


def on_wires(body, engine="python"):
    """The same text as an expression of signals."""
    g = Graph(4000)
    g.row = b.Input(57)
    row, names = g.row, loaded("", "wires.py")
    names |= {"x": row[0], "k": row[1].astype(int), "v": row[2:6], "u": row[6:10], "z": row[34:38] + 1j * row[38:42]}
    names |= {"P": row[48:].reshape(3, 3), "M": row[42:48].reshape(2, 3), "T": row[10:34].reshape(2, 3, 4)}
    try:
        with warnings.catch_warnings(action="ignore"):
            g.y = eval(compile(body, "wires.py", "eval"), names)
            return runtime.Simulation(g, record="y", engine=engine, every=1).feed(row=GIVEN)["y"].astype(complex)
    except Exception as error:
        return str(error) if isinstance(error, AntiphaseError) and re.match(r"\w+.py:\d+: ", str(error)) else error


def judged(bodies, engine):
    """The bodies that differ from Python or fail without their line, and the messages of those that are refused."""
    if engine == "wires":
        taken = [body for body in bodies if not re.search(NOT_FOR_WIRES, body)]
        expected, results = {body: in_numpy(body) for body in taken}, map(on_wires, taken)
    else:
        expected = dict(zip(bodies, outcomes(bodies, "python"), strict=True))
        taken = [body for body in bodies if isinstance(expected[body], np.ndarray)]
        results = outcomes(taken, engine)
    wrong, refused = {}, {}
    for body, found in zip(taken, results, strict=True):
        if isinstance(found, str):
            refused[body] = found
        elif isinstance(found, Exception):
            wrong[body] = repr(found)[:300]
        elif found.shape != expected[body].shape:
            wrong[body] = f"the shape {found.shape} for {expected[body].shape}"
        elif not agree(
            found, expected[body], 1e-5 if "float32" in body else 1e-8, bool(re.search("fft|lstsq|convolve", body))
        ):
            place = np.abs(on_a_wire(found) - on_a_wire(expected[body])).argmax()
            wrong[body] = f"{found.flat[place]} for {expected[body].flat[place]}"
    if engine == "c" and wrong:  # C cannot raise, so a real export leaves that to the compiled run of its self-test
        stopped = {body: found for body in wrong if isinstance(found := outcomes([body], "numba")[0], str)}
        wrong, refused = {body: wrong[body] for body in wrong.keys() - stopped.keys()}, refused | stopped
    return wrong, refused


if __name__ == "__main__":
    count, random, batch = int(sys.argv[1]), plain_random.Random(int(sys.argv[2])), 25
    tally = Counter()
    for done in range(batch, count + 1, batch):
        bodies = list({generated(random): None for _ in range(batch)})
        for engine in sys.argv[3:]:
            wrong, refused = judged(bodies, engine)
            tally.update({f"{engine} wrong": len(wrong), f"{engine} refused": len(refused)})
            for word, texts in (("WRONG", wrong), ("refused", refused)):
                for body, text in texts.items():
                    print(f"{word} {engine}: {body}  ->  {text}")
        print(done, dict(tally), flush=True)
