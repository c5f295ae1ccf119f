"""The shape of the Python package: what may import what. test_layering.py has the C++ tree's."""

import ast
import graphlib
from collections import Counter

from support.processes import ROOT, run_python

PACKAGE = ROOT / "python/paddle_safeops"
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: path for path in sorted(PACKAGE.rglob("*.py"))
}

#: A module may import those of its own part of the package, and those of lower layers.
LAYERS = [
    {"_environment"},
    {"_build", "_errors", "_table", "_tensors"},
    {"_launch", "_versions"},
    {"_native"},
    {"_calls"},
    {"_aliasing"},
    {"_ops"},
    {"_api"},
    {"_patch"},
    {"_audit", "_doctor"},
    {"_notebook"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}
MOST_FILES_IN_A_FOLDER = 20


def imports(module):
    """The package's modules that it imports, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            start = (*module[: -node.level], *(node.module.split(".") if node.module else []))
            for alias in node.names:
                if alias.name != "__version__":
                    inner = (*start, alias.name)
                    options = inner, (*inner, "__init__"), start, (*start, "__init__")
                    yield next(option for option in options if option in MODULES)


def test_every_part_has_a_layer():
    assert {module[0] for module in MODULES} == set(HEIGHT)


def test_imports_run_one_way():
    for module in MODULES:
        for other in imports(module):
            is_allowed = other[0] == module[0] or HEIGHT[other[0]] < HEIGHT[module[0]]
            assert is_allowed, f"{module} imports {other}"


def test_modules_have_no_cycles():
    graphlib.TopologicalSorter({module: set(imports(module)) for module in MODULES}).prepare()


def test_only_code_that_stands_for_a_user_imports_the_package_by_name():
    """The tests above would not see such an import."""
    by_name = {
        "/".join(module)
        for module, path in MODULES.items()
        for node in ast.walk(ast.parse(path.read_text()))
        if (isinstance(node, ast.Import) and any(a.name == PACKAGE.name for a in node.names))
        or (isinstance(node, ast.ImportFrom) and (node.module or "").startswith(PACKAGE.name))
    }
    assert by_name == {"_doctor/trials", "_patch/startup/sitecustomize"}


def test_every_folder_is_packaged():
    settings = (ROOT / "pyproject.toml").read_text()
    folders = {".".join([PACKAGE.name, *module[:-1]]) for module in MODULES}
    assert not [folder for folder in folders if f'    "{folder}",' not in settings]


def test_no_folder_is_crowded():
    assert max(Counter(module[:-1] for module in MODULES).values()) <= MOST_FILES_IN_A_FOLDER


def test_importing_the_package_or_its_command_line_does_not_import_paddle():
    run_python("import sys, paddle_safeops.__main__; assert 'paddle' not in sys.modules")
