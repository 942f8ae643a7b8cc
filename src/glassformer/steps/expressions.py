"""The small language of operations.py: Python's syntax, read into trees that also suit JSON."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "−", ast.Mult: "×", ast.Div: "/", ast.Pow: "^", ast.FloorDiv: "//",
    ast.Mod: "%", ast.Eq: "==", ast.Lt: "<", ast.Gt: ">", ast.And: "and", ast.Or: "or",
}  # fmt: skip


class Expression(NamedTuple):
    """`op` is a sign or a function of `args`, or else one of these:

    "number"   `value`
    "cell"     of the array `name`; `args` are its matrix, its row and its column
    "local"    `name` is h, t, j, i, n, H, T, J, or defined in `where`
    "result"   of the earlier line `name`
    "setting"  any other `name`
    """

    op: str
    args: tuple["Expression", ...] = ()
    name: str = ""
    value: float = 0

    def walk(self) -> Iterator["Expression"]:
        yield self
        for one in self.args:
            yield from one.walk()


class Equation(NamedTuple):
    target: Expression | None  # what stands before `=`
    value: Expression


class Parser:
    """Remembers the names that its equations define."""

    def __init__(self, arrays: list[str]) -> None:
        self.kinds = dict.fromkeys("htjinHTJ", "local") | dict.fromkeys(arrays, "cell")

    def equations(self, text: str, defines: str = "local") -> list[Equation]:
        found = []
        for statement in ast.parse(text).body:
            match statement:
                case ast.Assign([ast.Name(name) as target], value):
                    self.kinds[name] = defines
                    found.append(Equation(self.expression(target), self.expression(value)))
                case ast.Expr(value):
                    found.append(Equation(None, self.expression(value)))
                case _:
                    raise SyntaxError(f"A formula cannot hold '{ast.unparse(statement)}'.")
        return found

    def expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(int(value) | float(value)):
                return Expression("number", value=value)
            case ast.Name(name) if self.kinds.get(name) == "cell":
                return self._cell(name, [])
            case ast.Name(name):
                return Expression(self.kinds.get(name, "setting"), name=name)
            case ast.Subscript(ast.Name(name), index):
                return self._cell(name, index.elts if isinstance(index, ast.Tuple) else [index])
            case ast.Call(ast.Name("sum" | "argmax" as op), [term]):
                return self._applied(op, term, ast.Name("n"))
            case ast.Call(ast.Name(op), args):
                return self._applied(op, *args)
            case ast.UnaryOp(ast.USub(), operand):
                return self._applied("negative", operand)
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) | ast.BoolOp(sign, [a, b]):
                return self._applied(_SIGNS[type(sign)], a, b)
        raise SyntaxError(f"A formula cannot hold '{ast.unparse(node)}'.")

    def _applied(self, op: str, *args: ast.expr) -> Expression:
        return Expression(op, tuple(map(self.expression, args)))

    def _cell(self, name: str, indices: list[ast.expr]) -> Expression:
        own = [ast.Name(one) for one in "htj"[: 3 - len(indices)]]
        return self._applied("cell", *own, *indices)._replace(name=name)
