"""Notes in a PIR graph what its ops do not say. Each note is an op that is taken out again.

That gives a note its place among the other ops, and keeps its tensors valid: Paddle replaces a
loop's arguments when it finishes the loop.
"""

from __future__ import annotations

from typing import NamedTuple, Union

from ...._aliasing.source_lines import Place
from .views import View


class Viewed(NamedTuple):
    """Its operands are the view's own, and then the base and the result."""

    view: View


class Written(NamedTuple):
    """Its operands are the tensor and its next version."""

    place: Place
    is_load: bool = False


class Stopped(NamedTuple):
    """The code has set ``stop_gradient`` on its operand."""

    flag: bool


class GradMode(NamedTuple):
    is_enabled: bool


Mark = Union[Viewed, Written, Stopped, GradMode]
#: By the id of their op.
Marks = dict[int, Mark]
