"""One record for each public op. Every generic test runs over them all."""

from records import detection, gather_scatter, indexing, strided  # noqa: F401 (which add theirs)
from records.record import RECORDS

#: The grids of all ops.
ROWS = [row for each in RECORDS.values() for row in each.grid]
#: Those whose example a test may run again and again on the same tensors.
REPEATABLE = {
    name: each for name, each in RECORDS.items() if name == "setitem" or not each.is_in_place
}
