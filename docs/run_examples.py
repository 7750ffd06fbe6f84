"""An MkDocs hook that runs each page's Python blocks and shows their output."""

import ast
import base64
import contextlib
import io
import re
import tempfile
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot as plt
from matplotlib.artist import Artist

import bnpecon as bnp

matplotlib.use("Agg")
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def _output(code, name, namespace):
    """What a block shows, as Markdown. As in a notebook, a last expression is shown too."""
    tree, printed, value = ast.parse(code, name), io.StringIO(), None
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    with contextlib.redirect_stdout(printed):
        exec(compile(tree, name, "exec"), namespace)
        if last is not None:
            value = eval(compile(ast.Expression(last.value), name, "eval"), namespace)
        first = value[0] if isinstance(value, list | np.ndarray) and len(value) else value
        if value is not None and not isinstance(first, Artist):
            print(value)
    parts = [f"```text\n{printed.getvalue()}```"] if printed.getvalue() else []
    for number in plt.get_fignums():
        image = io.BytesIO()
        plt.figure(number).savefig(image, format="png", dpi=110)
        encoded = base64.b64encode(image.getvalue()).decode()
        parts.append(f"![The figure of the code above](data:image/png;base64,{encoded})")
    plt.close("all")
    return parts


def _with_outputs(markdown, name):
    namespace = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", bnp.BnpeconWarning)
        return BLOCK.sub(lambda x: "\n\n".join([x[0], *_output(x[1], name, namespace)]), markdown)


def on_pre_build(config):
    """The README is no page, but its example must run too."""
    _with_outputs(Path(config.docs_dir).with_name("README.md").read_text(), "README.md")


def on_page_markdown(markdown, page, **_):
    name = page.file.src_uri
    return _with_outputs(markdown, name) if name.endswith(".md") else markdown
