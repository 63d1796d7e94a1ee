"""A kernel frees its own temporaries, whatever its control flow, and no memory of others."""

import os
import re
import subprocess

import numpy as np
import pytest

import passloom
from support.formats import tensor_type
from support.memory import bytes_in_use

CONSTANTS = """
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index"""

DOUBLING = """
    cf.br ^test(%c0, %x : index, !V)
  ^test(%i: index, %v: !V):
    %more = arith.cmpi slt, %i, %n : index
    cf.cond_br %more, ^body, ^done
  ^body:
    %twice = arith.addf %v, %v : !V
    %next = arith.addi %i, %c1 : index
    cf.br ^test(%next, %twice : index, !V)
  ^done:"""

PROGRAMS = {
    "loop": (f"{DOUBLING} return %v : !V", lambda n: 2**n),
    "nested": (
        f"""%r = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %x) -> !V {{
              %power = scf.execute_region -> !V {{ {DOUBLING} scf.yield %v : !V }}
              %new = arith.addf %sum, %power : !V
              scf.yield %new : !V
            }}
            return %r : !V""",
        lambda n: 1 + n * 2**n,
    ),
    "two tensors that trade places": (
        """  cf.br ^test(%c0, %x, %x : index, !V, !V)
           ^test(%i: index, %last: !V, %previous: !V):
             %more = arith.cmpi slt, %i, %n : index
             cf.cond_br %more, ^body, ^done
           ^body:
             %sum = arith.addf %last, %previous : !V
             %next = arith.addi %i, %c1 : index
             cf.br ^test(%next, %sum, %last : index, !V, !V)
           ^done:
             return %last : !V""",
        lambda n: [1, 2, 3, 5, 8][n],
    ),
    "a carried tensor that is read twice": (
        DOUBLING.replace(
            "cf.br ^test(%next, %twice",
            "%thrice = arith.addf %twice, %v : !V\ncf.br ^test(%next, %thrice",
        )
        + "return %v : !V",
        lambda n: 3**n,
    ),
    "switch": (
        """  %twice = arith.addf %x, %x : !V
             %m = arith.subi %c1, %n : index
             %k = arith.index_cast %m : index to i64
             cf.switch %k : i64, [default: ^done(%x : !V), -1: ^done(%twice : !V), 0: ^thrice,
                                  4294967297: ^thrice]
           ^thrice:
             %sum = arith.addf %twice, %x : !V
             cf.br ^done(%sum : !V)
           ^done(%r: !V):
             return %r : !V""",
        lambda n: {1: 3, 2: 2}.get(n, 1),
    ),
    "two ways in and out": (
        """  %k = arith.index_cast %n : index to i32
             cf.switch %k : i32, [default: ^test(%c0, %x : index, !V),
                                  3: ^body(%c1, %x : index, !V)]
           ^test(%i: index, %v: !V):
             %more = arith.cmpi slt, %i, %n : index
             cf.cond_br %more, ^body(%i, %v : index, !V), ^done
           ^body(%j: index, %w: !V):
             %twice = arith.addf %w, %w : !V
             %next = arith.addi %j, %c1 : index
             %is_sane = arith.cmpi sle, %next, %n : index
             cf.cond_br %is_sane, ^test(%next, %twice : index, !V), ^never
           ^never:
             ub.unreachable
           ^done:
             return %v : !V""",
        lambda n: 4 if n == 3 else 2**n,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_branches_leak_nothing(name):
    body, factor = PROGRAMS[name]
    kernel = passloom.compile(f"""
        !V = tensor<?xf64>
        func.func @f(%x: !V, %n: index) -> !V {{ {CONSTANTS} {body} }}""")
    x = np.arange(2.0**17)
    before = bytes_in_use()
    for n in range(5):
        assert np.array_equal(kernel(x, n), factor(n) * np.arange(2.0**17))
    assert bytes_in_use() - before < x.nbytes


@pytest.mark.parametrize("name", ["loop", "two tensors that trade places", "two ways in and out"])
def test_a_loop_of_branches_carries_sparse_tensors(name):
    body, factor = PROGRAMS[name]
    kernel = passloom.compile(f"""
        !V = {tensor_type([None], "f64", "vector")}
        func.func @f(%x: !V, %n: index) -> !V {{ {CONSTANTS} {body} }}""")
    x = np.array([0.0, 3, 0, 5])
    for n in range(5):
        np.testing.assert_array_equal(kernel(x, n).toarray(), factor(n) * x)


def read_file(folder, lines, width):
    of = tensor_type((None, None), "f64", "csr", width)
    path = folder / "A.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate real general\n{lines}")
    program = f"""
        func.func private @getTensorFilename(index) -> !llvm.ptr
        func.func @main() {{ {CONSTANTS}
          %path = call @getTensorFilename(%c0) : (index) -> !llvm.ptr
          %m = sparse_tensor.new %path : !llvm.ptr to {of}
          sparse_tensor.print %m : {of}
          return
        }}"""
    environment = os.environ | {"TENSOR0": str(path)}
    return subprocess.run(
        ["passloom-run", "-"], input=program, text=True, capture_output=True, env=environment
    )


def test_the_sizes_of_a_file_are_its_readers(tmp_path):
    done = read_file(tmp_path, "2 3 2\n2 3 7\n1 1 5\n", 0)
    assert done.returncode == 0, done.stderr
    assert "dim = ( 2, 3 )" in done.stdout
    assert "values : ( 5, 7 )" in done.stdout


def test_a_file_that_outgrows_its_widths(tmp_path):
    assert (
        "coordinates of a sparse tensor do not fit"
        in read_file(tmp_path, "1 300 1\n1 300 7\n", 8).stderr
    )


def test_a_chain_holds_two_temporaries_at_a_time():
    @passloom.jit(threads=1)
    def power(A, x):
        for _ in range(6):
            x = A @ x
            x = np.exp(x.reshape(2, -1)).reshape(-1)
        return x

    A, x = passloom.tensor(np.eye(4) / 9, "csr"), np.ones(4)
    text, live = power.kernel(A, x).ir("scheduled"), [0]
    for op in re.findall(r"memref\.(alloc|dealloc).*xf64>", text):
        live.append(live[-1] + (1 if op == "alloc" else -1))
    assert len(live) > 20 and max(live) == 2
    np.testing.assert_allclose(power(A, x), power.__wrapped__(A.toarray(), x))
