"""Writes linalg kernels from einsum subscripts."""


def generic(subscripts, types, element, body, blank=False):
    """A function of the inputs and the initial result.

    `body` computes %r from the elements %a, %b, ... and the result's element so far, %acc.
    With `blank`, the initial result gives only its shape.
    """
    inputs, output = subscripts.split("->")
    terms = [*inputs.split(","), output]
    loops = list(dict.fromkeys("".join(terms)))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(term)})>" for term in terms)
    kinds = ", ".join('"parallel"' if loop in output else '"reduction"' for loop in loops)
    names = [f"%{letter}" for letter in "ABCDEFGHIJKL"[: len(terms) - 1]]
    parameters = ", ".join(f"{n}: {of}" for n, of in zip([*names, "%init"], types, strict=True))
    elements = ", ".join(f"{name.lower()}: {element}" for name in [*names, "%acc"])
    initial = "%empty" if blank else "%init"
    start = _empty_like("%init", types[-1], len(output)) if blank else ""
    return f"""
    func.func @kernel({parameters}) -> {types[-1]} {{{start}
      %result = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins({", ".join(names)} : {", ".join(types[:-1])}) outs({initial} : {types[-1]}) {{
      ^bb0({elements}):
        {body.replace("TYPE", element)}
        linalg.yield %r : {element}
      }} -> {types[-1]}
      return %result : {types[-1]}
    }}"""


def _empty_like(model, of, rank):
    sizes = (
        f"%c{n} = arith.constant {n} : index \n %n{n} = tensor.dim {model}, %c{n} : {of} \n"
        for n in range(rank)
    )
    return (
        f"{''.join(sizes)} %empty = tensor.empty({', '.join(f'%n{n}' for n in range(rank))}) : {of}"
    )


def sum_of_products(count, element):
    add, multiply = {
        "f": ("arith.addf", "arith.mulf"),
        "i": ("arith.ori", "arith.andi") if element == "i1" else ("arith.addi", "arith.muli"),
        "c": ("complex.add", "complex.mul"),
    }[element[0]]
    lines, product = [], "%a"
    for factor in "bcdefghijkl"[: count - 1]:
        lines.append(f"%p{factor} = {multiply} {product}, %{factor} : TYPE")
        product = f"%p{factor}"
    return "\n".join([*lines, f"%r = {add} %acc, {product} : TYPE"])


def reduction_of_sums(combine, identity):
    """The body of a min-plus or max-plus product, over the entries that both operands store."""
    return f"""
    %identity = arith.constant {identity} : TYPE
    %sum = sparse_tensor.binary %a, %b : TYPE, TYPE to TYPE
      overlap = {{ ^bb0(%x: TYPE, %y: TYPE):
        %s = arith.addf %x, %y : TYPE
        sparse_tensor.yield %s : TYPE }}
      left = {{}} right = {{}}
    %r = sparse_tensor.reduce %acc, %sum, %identity : TYPE {{ ^bb0(%x: TYPE, %y: TYPE):
      %m = {combine} %x, %y : TYPE
      sparse_tensor.yield %m : TYPE }}"""


READS_MEMORY = """
    !V = tensor<?xf64, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>
    #each = affine_map<(i) -> (i)>
    func.func @f(%x: !V, %scale: memref<1xf64>, %y: tensor<?xf64>) -> tensor<?xf64> {
      %first = arith.constant 0 : index
      %z = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
          ins(%x : !V) outs(%y : tensor<?xf64>) {
      ^bb0(%a: f64, %old: f64):
        %factor = memref.load %scale[%first] : memref<1xf64>
        %product = arith.mulf %a, %factor : f64
        %new = arith.addf %old, %product : f64
        linalg.yield %new : f64
      } -> tensor<?xf64>
      return %z : tensor<?xf64>
    }"""
"""y + scale[0] * x, which is left to upstream's sparsifier."""
