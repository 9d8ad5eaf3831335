import ast
from pathlib import Path

import napari_srhyper

#: Each may import only those before it.
LAYERS = [
    *("errors", "notes", "cancel", "model", "data", "priors", "infer", "measure", "pipeline"),
    *("stacks", "io", "papers", "command", "cli", "plugin"),
]
FILES = {"tifffile", "zarr", "imagecodecs"}
INTERFACE = {"napari", "qtpy", "magicgui", "pyqtgraph", "superqt"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_imports_flow_one_way():
    root = Path(napari_srhyper.__file__).parent
    for path in sorted(set(root.rglob("*.py")) - {root / "__init__.py"}):
        level = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for package, *rest in imports(path):
            if package == "napari_srhyper" and rest:
                assert LAYERS.index(rest[0]) <= level, path
            assert package not in INTERFACE or LAYERS[level] == "plugin", path
            assert package not in FILES or level >= LAYERS.index("io"), path
