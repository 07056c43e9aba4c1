"""The notebooks' cells, run in this process. A kernel for each would spend most of its time on imports."""

import ast
import importlib
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

from matplotlib.figure import Figure
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook
from pytest import MonkeyPatch

from agentlab.experiments.parameters import cells_of

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def notebook(number):
    (source,) = NOTEBOOKS.glob(f"{number}_*.ipynb")
    return source


def study(number):
    """What the cells that are tagged `study` define."""
    return SimpleNamespace(**cells_of(str(notebook(number)), "study"))


def script(name):
    """A module of the folder `scripts`, which builds the findings on these cells."""
    with patch.object(sys, "path", [str(NOTEBOOKS.with_name("scripts")), *sys.path]):
        return importlib.import_module(name)


def run_cells(source, parameters):
    """All of them, with the parameters as papermill injects them. A figure is drawn when it is exported."""
    cells = parameterize_notebook(load_notebook_node(str(source)), parameters).cells
    with MonkeyPatch.context() as patched:
        patched.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
        return _run(cells, source, vars(main))


def _run(cells, source, variables):
    variables |= {"In": [], "display": lambda *_: None}
    for cell in (cell.source for cell in cells if cell.cell_type == "code"):
        variables["In"].append(cell)
        *first, last = ast.parse(cell).body
        exec(compile(ast.Module(first, []), source.name, "exec"), variables)
        if not isinstance(last, ast.Expr):
            exec(compile(ast.Module([last], []), source.name, "exec"), variables)
        elif not isinstance(shown := eval(ast.unparse(last), variables), Figure):
            for method in ("_repr_html_", "_repr_markdown_", "_repr_png_"):
                getattr(shown, method, lambda: None)()
    return variables
