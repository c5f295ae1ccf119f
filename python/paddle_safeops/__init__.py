"""Correct and fast indexing, nonzero, strided reads and detection proposals for PaddlePaddle."""

from ._launch import is_starting_the_command as _is_starting_the_command

__version__ = "0.2.0"

__all__ = [
    "BuildError",
    "DeviceMismatchError",
    "KernelUnavailableError",
    "UnsupportedDeviceError",
    "argwhere",
    "as_strided",
    "audit",
    "broadcast_read",
    "check_indices",
    "collect_fpn_proposals",
    "contiguous",
    "distribute_fpn_proposals",
    "generate_fpn_proposals",
    "generate_fpn_proposals_static",
    "generate_proposals",
    "generate_proposals_static",
    "get_include",
    "get_index_checks",
    "get_instruction_set",
    "get_num_threads",
    "getitem",
    "instruction_sets",
    "load",
    "load_options",
    "masked_select",
    "nms",
    "nms_static",
    "nonzero",
    "nonzero_static",
    "patch",
    "patch_report",
    "reduce_read",
    "set_index_checks",
    "set_instruction_set",
    "set_num_threads",
    "setitem",
    "slice",
    "sources",
    "strided_read",
    "strided_slice",
    "unpatch",
]

# The commands that run a script must do without Paddle. The others reload this module.
if not _is_starting_the_command():
    from ._runtime.requirements import require_paddle as _require_paddle

    _require_paddle()

    from ._audit.watching.session import audit
    from ._build.compiler import BuildError
    from ._build.recipe import get_include, load_options, sources
    from ._ops.detection.fpn import collect_fpn_proposals, distribute_fpn_proposals
    from ._ops.detection.nms import nms, nms_static
    from ._ops.detection.proposals import (
        generate_fpn_proposals,
        generate_fpn_proposals_static,
        generate_proposals,
        generate_proposals_static,
    )
    from ._ops.indexing import getitem, masked_select, setitem
    from ._ops.nonzero import argwhere, nonzero, nonzero_static
    from ._ops.strided import (
        as_strided,
        broadcast_read,
        contiguous,
        reduce_read,
        slice,
        strided_read,
        strided_slice,
    )
    from ._patch import patch, patch_report, unpatch
    from ._runtime.errors import DeviceMismatchError, KernelUnavailableError, UnsupportedDeviceError
    from ._runtime.library import load
    from ._runtime.library import load_if_built as _load_if_built
    from ._runtime.settings import (
        check_indices,
        get_index_checks,
        get_instruction_set,
        get_num_threads,
        instruction_sets,
        set_index_checks,
        set_instruction_set,
        set_num_threads,
    )

    _load_if_built()
