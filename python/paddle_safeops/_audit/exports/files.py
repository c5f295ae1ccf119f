"""Finds a model's graph and parameters, from whichever name the user has for it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..._versions import paddle_is_before
from .errors import BadInput

_GRAPHS, _PARAMETERS = (".json", ".pdmodel"), ".pdiparams"
#: Early releases of PaddleX and PaddleDetection gave the two files these names.
_BARE_GRAPH, _BARE_PARAMETERS = "__model__", "__params__"
_HINTS = {
    ".pdparams": "it is a checkpoint, so export it first",
    **dict.fromkeys([".tar", ".gz", ".tgz", ".zip"], "it is an archive, so unpack it first"),
}


class ModelFiles(NamedTuple):
    graph: Path
    parameters: Path | None

    @property
    def is_json(self) -> bool:
        return self.graph.suffix.lower() == ".json"


def find(model: str) -> ModelFiles:
    try:
        graphs = _graphs(Path(model))
        # A Predictor may have saved its own version of the model beside it.
        graphs = [graph for graph in graphs if graph.stem != "_optimized"] or graphs
        if len({graph.with_suffix("") for graph in graphs}) > 1:
            raise BadInput(f"{model!r} holds several models; give one of {list(map(str, graphs))}")
        if not graphs:
            hint = "give its folder, its prefix, or its .json, .pdmodel or .pdiparams file"
            hint = _HINTS.get(Path(model).suffix.lower(), hint)
            raise BadInput(f"there is no model {model!r}: {hint}")
        # Of a model in both formats, the one that this Paddle would write.
        graph = sorted(graphs, key=lambda g: g.suffix.lower())[-1 if paddle_is_before(3, 0) else 0]
        if graph.name == _BARE_GRAPH:
            found = [*graph.parent.glob(_BARE_PARAMETERS)]
        else:
            found = _with_stem(graph.parent, graph.stem, (_PARAMETERS,))
        return ModelFiles(graph, next(iter(found), None))
    except OSError as error:
        raise BadInput(f"cannot read the model {model!r}: {error.strerror}") from None


def _graphs(path: Path) -> list[Path]:
    if path.is_file() and (path.suffix.lower() in _GRAPHS or path.name == _BARE_GRAPH):
        return [path]
    if path.name == _BARE_PARAMETERS:
        return [*path.parent.glob(_BARE_GRAPH)]
    stem = path.stem if path.suffix.lower() == _PARAMETERS else path.name
    beside = _with_stem(path.parent, stem, _GRAPHS)
    if beside or not path.is_dir():
        return [*filter(_is_graph, beside)] or beside
    # An unpacked archive and a training run's output hold the model one folder further down.
    return sorted(filter(_is_graph, path.iterdir())) or sorted(filter(_is_graph, path.glob("*/*")))


def _with_stem(folder: Path, stem: str, suffixes: tuple[str, ...]) -> list[Path]:
    files = sorted(folder.glob("*"))
    return [f for f in files if f.stem == stem and f.suffix.lower() in suffixes and f.is_file()]


def _is_graph(file: Path) -> bool:
    """A model's folder has other JSON files too, such as its settings and its vocabulary."""
    if not file.is_file() or file.name.startswith("._"):  # which macOS adds to archives
        return False
    if file.suffix.lower() != ".json":
        return file.suffix.lower() == ".pdmodel" or file.name == _BARE_GRAPH
    with file.open("rb") as stream:
        return b'"base_code"' in stream.read(256)
