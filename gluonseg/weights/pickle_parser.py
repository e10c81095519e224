"""A pickle parser that imports and calls nothing: each call becomes a ``Call`` record.

Python's own unpickler, even with its imports restricted, can be made to exhaust memory or the stack.
"""

import pickletools
from dataclasses import dataclass
from typing import Any, BinaryIO

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINSTRING", "SHORT_BINSTRING"}
_LITERALS |= {"BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES"}
_OPERAND_COUNTS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
PERSISTENT_ID = "persistent id"


@dataclass(eq=False, repr=False)
class Call:
    """The qualified name and the arguments of a call that unpickling would make."""

    name: str
    arguments: Any = ()


def read_pickle(stream: BinaryIO) -> tuple[Any, set[str], list[Any]]:
    """Return the next pickled value, the global names that it refers to, and its persistent ids.

    Malformed input raises ValueError, TypeError, LookupError, AttributeError or OverflowError.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}
    names, references = set(), []

    def pop_operands(code: str) -> list[Any]:
        start = len(stack) - _OPERAND_COUNTS[code] if code in _OPERAND_COUNTS else marks.pop()
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(stream):
        value: Any = argument
        match code := opcode.name:
            case _ if code in _LITERALS or code in _CONSTANTS:
                stack.append(_CONSTANTS.get(code, value))
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if value is None else value] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[value])
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop_operands(code)))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = pop_operands(code)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = pop_operands(code)
                # Only string keys name tensors, and hashing nested tuples can take exponential time.
                stack[-1].update(
                    (k, v) for k, v in zip(items[::2], items[1::2], strict=True) if type(k) is str
                )
            case "GLOBAL" | "STACK_GLOBAL":
                name = ".".join(value.split() if code == "GLOBAL" else pop_operands("TUPLE2"))
                if len(name) > 200:
                    raise ValueError(f"a global name has {len(name)} characters")
                names.add(name)
                stack.append(Call(name))
            case "REDUCE" | "NEWOBJ":
                function, arguments = pop_operands("TUPLE2")
                is_dict = function.name == "collections.OrderedDict" and not arguments
                stack.append({} if is_dict else Call(function.name, arguments))
            case "BINPERSID":
                references.append(stack.pop())
                stack.append(Call(PERSISTENT_ID, references[-1]))
            case "BUILD":
                stack.pop()  # Discard the object's attributes.
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise ValueError(f"unsupported pickle opcode {code}")
    return stack.pop(), names, references
