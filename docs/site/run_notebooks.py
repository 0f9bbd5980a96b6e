"""Runs the notebooks, or those named, and stores their new outputs. `make notebooks` calls it."""

import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

ROOT = Path(__file__).resolve().parents[2]
# Python would print a warning with the path of the file that raised it, and tqdm asks for widgets.
PLAIN_WARNINGS = (
    "import warnings; warnings.formatwarning = lambda text, *_, **__: f'{text}\\n'; "
    "warnings.filterwarnings('ignore', 'IProgress')"
)


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as scratch:
        nbclient.NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            coalesce_streams=True,
            extra_arguments=[f"--IPKernelApp.exec_lines={PLAIN_WARNINGS}"],
            resources={"metadata": {"path": scratch}},
        ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":  # a progress bar that has closed leaves blank text
            cell.outputs = [x for x in cell.outputs if x.get("text", "no text").strip()]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(ROOT.glob("notebooks/*.ipynb"))):
        print(path.name)
        run(path)
