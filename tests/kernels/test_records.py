"""Each op's example and bad inputs, on every back end. The folders here go deeper, op by op."""

import numpy as np
import pytest

from native import examples
from native.gathers import is_native
from records import RECORDS
from support.arguments import flattened, mapped
from support.arrays import VIEWS

each_record = pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
#: Python checks these before it calls the op that does the work.
CHECKED_IN_PYTHON = ("split", "scale_")


def run(ops, record, given):
    if is_native(ops):
        return examples.run(ops, record.name, given)
    return getattr(ops, record.name)(**given)


@each_record
def test_example_in_each_precision_and_layout(ops, record):
    # as_strided reads the storage, which a layout changes.
    layouts = ["dense"] if record.name == "as_strided" else ["dense", "transposed", "alternating"]
    for layout, dtype in zip(["dense", *layouts], ["float32", "float64", "float32", "float64"]):

        def converted(array, layout=layout, dtype=dtype):
            return VIEWS[layout](array.astype(dtype) if array.dtype.kind == "f" else array)

        given = mapped(converted, record.example)
        expected = flattened(record.reference(**mapped(np.copy, given)))
        results = flattened(run(ops, record, given))
        assert len(results) == len(expected)
        for result, wanted in zip(results, expected):
            tolerance = (
                16 * np.finfo(dtype).eps
                if "roi_align" in record.name or "generate" in record.name
                else 0
            )
            np.testing.assert_allclose(result, wanted, tolerance, tolerance, strict=True)


@each_record
def test_bad_inputs(ops, record):
    takes_only_a_tensor = len(record.example) == 1
    assert record.bad or takes_only_a_tensor
    for bad in [] if is_native(ops) and record.name in CHECKED_IN_PYTHON else record.bad:
        with pytest.raises(bad.error, match=bad.message):
            run(ops, record, mapped(np.copy, record.example | bad.changes))
