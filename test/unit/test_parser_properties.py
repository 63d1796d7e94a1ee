"""Our own parsers, on random text: each gives back what was printed, or a PassloomError."""

import contextlib
from typing import Literal

from hypothesis import given, settings
from hypothesis import strategies as st
from mlir import ir

import passloom
from passloom.array.subscripts import read_equation
from passloom.cli.expectations import mismatches
from passloom.cli.opt_flags import parse_flags, steps_of
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import Source
from passloom_plugin import Pass, option
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import COMPRESSED, DENSE, LOOSE_COMPRESSED, SINGLETON
from passloom_plugin.formats.types import encoding_of, sparse_type
from passloom_plugin.tiles.types import Tile

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)


class AnyOptions(Pass, name="test-any-options"):
    flag: bool = option(False, "")
    count: int = option(1, "", minimum=-5)
    ratio: float = option(0.5, "")
    word: str = option("default", "")
    mode: Literal["a", "b c", 3] = option("a", "")
    sizes: tuple[int, ...] = option((1,), "")
    words: tuple[str, ...] = option((), "")

    def run(self, root):
        pass


def soup(*words):
    """Text made mostly of a language's own words."""
    return st.lists(st.sampled_from(words) | st.characters(), max_size=25).map("".join)


# Text with both kinds of quote has no spelling, in MLIR's syntax or ours.
WORDS = st.text(" \t\n,={}()[]'ab\\é", max_size=5) | st.text(' ,{("a', max_size=5)
PASSES = st.builds(
    AnyOptions,
    flag=st.booleans(),
    count=st.integers(-5),
    ratio=st.floats(allow_nan=False),
    word=WORDS,
    mode=st.sampled_from(["a", "b c", 3]),
    sizes=st.lists(st.integers(), max_size=3).map(tuple),
    words=st.lists(WORDS, max_size=3).map(tuple),
)
PIPELINES = st.recursive(
    PASSES.map(str) | st.sampled_from(["cse", "canonicalize{max-iterations=2}"]),
    lambda inner: st.builds(
        "{}({})".format,
        st.sampled_from(["func.func", "gpu.module", "any"]),
        st.lists(inner, max_size=3).map(",".join),
    ),
    max_leaves=4,
)
PIPELINE_SOUP = soup(
    *"(){}[],=\"' ",
    *("builtin.module(", "func.func(", "cse", "canonicalize{", "loom-lower{", "test-any-options{"),
    *("threads=", "count=", "ratio=", "sizes=", "words=", "mode=", "flag", "-1", "1e999", "9" * 30),
)


@seeded
@given(PASSES)
def test_options_round_trip(instance):
    assert steps_of(f"builtin.module({instance})", []) == (instance,)


@seeded
@given(PIPELINES)
def test_pipelines_round_trip(text):
    whole = f"builtin.module(cse,{text})"
    assert str(passloom.Pipeline(whole)) == whole


@seeded
@given(PIPELINE_SOUP)
def test_any_pipeline_is_refused_or_prints_stably(text):
    try:
        printed = str(passloom.Pipeline(text))
    except passloom.PassloomError:
        return
    assert str(passloom.Pipeline(printed)) == printed
    with contextlib.suppress(passloom.PassloomError):
        passloom.Pipeline(text).run("")


@seeded
@given(
    st.lists(soup("-", "--", "=", "o", "p", "cse", "verify-each", "split-input-file"), max_size=4)
)
def test_any_command_line_is_read_or_refused(arguments):
    with contextlib.suppress(passloom.PassloomError):
        flags, passes = parse_flags(arguments)
        steps_of(flags.pass_pipeline, passes)


@seeded
@given(soup("expected-error", "-re", " ", "@+", "@below", "1", "{{", "}}", "(", "*", "\n", "{9}"))
def test_any_expectation_is_missed_or_refused(text):
    with contextlib.suppress(passloom.PassloomError):
        missed = list(mismatches(Source(text.encode(errors="replace")), []))
        assert len(missed) <= text.count("expected-")


@seeded
@given(
    soup("i", "j", "k", ",", "->", "...", " "), st.lists(st.lists(st.integers(0, 2), max_size=3))
)
def test_any_subscripts_are_read_or_refused(text, shapes):
    with contextlib.suppress(passloom.PassloomError):
        equation = read_equation(text, list(map(tuple, shapes)))
        assert list(map(len, equation.inputs)) == list(map(len, shapes))


@st.composite
def encodings(draw):
    axes = draw(st.permutations([Axis(dimension) for dimension in range(draw(st.integers(1, 12)))]))
    if (block := draw(st.sampled_from([1, 1, 2, 16]))) > 1:
        split = axes[0].dimension
        axes = [Axis(split, block), *axes[1:], Axis(split, block, within_block=True)]
    formats = st.sampled_from([DENSE, COMPRESSED, LOOSE_COMPRESSED])
    levels = []
    for axis in axes:
        format = draw(formats)
        is_ordered = format == DENSE or draw(st.booleans())
        levels.append(Level(format, axis, ordered=is_ordered))
    if len(levels) > 1 and draw(st.booleans()):
        levels[-2:] = (
            Level(COMPRESSED, axes[-2], unique=False),
            Level(SINGLETON, axes[-1], soa=draw(st.booleans())),
        )
    widths = st.sampled_from([0, 8, 16, 32, 64])
    return Encoding(tuple(levels), draw(widths), draw(widths))


@settings(seeded, max_examples=50)
@given(encodings())
def test_sparse_types_round_trip(encoding):
    rank = len({level.axis.dimension for level in encoding.levels})
    with new_context(), ir.Location.unknown():
        assert encoding_of(sparse_type([32] * rank, ir.F32Type.get(), encoding)) == encoding


@settings(seeded, max_examples=50)
@given(
    st.tuples(st.integers(1, 999), st.integers(1, 999)),
    st.sampled_from(["f16", "f32", "si8", "ui8", "i32"]),
    st.sampled_from(["AOp", "BOp", "COp"]),
)
def test_tile_types_round_trip(shape, element, role):
    with new_context():
        tile = Tile(*shape, ir.Type.parse(element), role)
        assert Tile.of(tile.type) == tile
        assert Tile.of(ir.TupleType.get_tuple([tile.type])) is None
