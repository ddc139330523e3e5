"""The type of a value that is one of several NamedTuples, and the branches that tell which.

This lets one kernel serve many metrics. A value holds a tag, and room for the fields of every member.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .primitives import I64


class Choice(types.Type):
    def __init__(self, members: dict[int, types.Type], specialised: bool) -> None:
        """`members` are by tag."""
        self.members, self.specialised = members, specialised
        super().__init__(f"Choice({members}, {specialised})")


@register_model(Choice)
class _ChoiceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Choice) -> None:
        rooms = [manager.lookup(member).get_value_type() for member in kind.members.values()]
        super().__init__(manager, kind, ir.LiteralStructType([I64, *rooms]))


def is_specialised(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(map(is_specialised, kind))
    return not isinstance(kind, Choice) or kind.specialised


def cases_of(
    kind: Any, methods: Sequence[Callable[..., Any]], bodies: dict[type, Callable[..., Any]]
) -> dict[types.Type, type]:
    """A type in parts whose members agree in these methods and bodies, each with one of its classes."""
    if not isinstance(kind, Choice):
        return {kind: kind.instance_class}
    groups: dict[tuple, dict[int, Any]] = {}
    for tag, member in kind.members.items():
        own = tuple(getattr(member.instance_class, method.__name__, None) for method in methods)
        groups.setdefault((own, bodies.get(member.instance_class)), {})[tag] = member
    cases = {}
    for group in groups.values():
        first, *others = group.values()
        cases[Choice(group, kind.specialised) if others else first] = first.instance_class
    return cases


def _tags_of(case: types.Type, choice: Choice) -> list[int]:
    members = case.members.values() if isinstance(case, Choice) else [case]
    return [tag for tag, member in choice.members.items() if member in members]


def _narrowed(builder: ir.IRBuilder, value: ir.Value, choice: Choice, case: types.Type) -> ir.Value:
    places = {tag: place for place, tag in enumerate(choice.members, 1)}
    fields = [builder.extract_value(value, places[tag]) for tag in _tags_of(case, choice)]
    if len(fields) == 1:
        return fields[0]
    return cgutils.pack_struct(builder, [builder.extract_value(value, 0), *fields])


def each_case(
    builder: ir.IRBuilder, value: ir.Value, kind: Any, cases: list[types.Type]
) -> Iterable[ir.Value]:
    """Gives the value as each case in turn, with the builder in the branch that is taken for it."""
    if cases == [kind]:
        yield value
        return
    blocks, end = [builder.append_basic_block() for _ in cases], builder.append_basic_block()
    switch = builder.switch(builder.extract_value(value, 0), blocks[0])
    for case, block in zip(cases, blocks, strict=True):
        for tag in _tags_of(case, kind) if block is not blocks[0] else ():
            switch.add_case(tag, block)
        builder.position_at_end(block)
        yield _narrowed(builder, value, kind, case)
        builder.branch(end)
    builder.position_at_end(end)
