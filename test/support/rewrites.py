"""Rewrites for the prover, each written out as the function before and after.

In a body, `NAME = op a, b` is short for an arith op of the type T, and a number is a constant.
"""

import re
from typing import NamedTuple

from mlir import ir

from passloom_plugin import Pass


class Become(Pass, name="become"):
    """Replace the module's contents."""

    text: str = ""

    def run(self, root):
        body = root.regions[0].blocks[0]
        for op in list(body.operations):
            op.erase()
        for op in list((new := ir.Module.parse(self.text)).body.operations):
            body.append(op)
        del new


class Rewrite(NamedTuple):
    element: str
    before: str
    after: str
    parameters: str = "%x: T, %y: T, %z: T"
    result: str = "T"

    def function(self, body):
        constants = {}

        def operand(word):
            if re.fullmatch(r"-?[\d.]+(e-?\d+)?|0x\w+", word):
                return constants.setdefault(word, f"%k{len(constants)}")
            return f"%{word}" if len(word) == 1 and word != "T" else word

        def line(text):
            if not (short := re.fullmatch(r"(\w) = (\S+) (.*)", text)):
                return text
            name = short[2] if "." in short[2] else f"arith.{short[2]}"
            rest = re.sub(r"[-\w.<>%]+", lambda word: operand(word[0]), short[3])
            return f"%{short[1]} = {name} {rest}{' : T' * (':' not in rest)}"

        lines = [line(each.strip()) for each in re.split(r"[;\n]", body) if each.strip()]
        if re.fullmatch(r"\S+", lines[-1]) and lines[-1] not in ("}", "return"):
            lines[-1] = f"return {operand(lines[-1])} : {self.result}"
        elif not lines[-1].startswith(("return", "cf.")):
            lines.append(f"return %r : {self.result}" if self.result else "return")
        lines[:0] = (f"{name} = arith.constant {word} : T" for word, name in constants.items())
        indices = sorted(set(re.findall(r"%c(\d+)\b", body)))
        lines[:0] = (f"%c{each} = arith.constant {each} : index" for each in indices)
        text = f"func.func @f({self.parameters}) -> ({self.result}) {{\n" + "\n".join(lines) + "\n}"
        return re.sub(r"(\b|(?<=x))T\b", self.element, text)

    def check(self, checker, prove=True, **options):
        passes = Become(text=self.function(self.after))
        return checker.check(self.function(self.before), passes, prove=prove, **options)
