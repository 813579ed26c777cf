import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

# The fewest figures and pictures that each must show.
SHOWN = {"1-validate-your-module": 2, "2-what-aca-does": 3, "3-benchmark-a-defence": 2, "4-finetune-and-compare": 1}


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_stored_small(path, tmp_path, monkeypatch):
    assert path.stat().st_size < 200_000
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = NotebookClient(nbformat.read(path, 4)).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum(output.output_type == "execute_result" for output in outputs) >= SHOWN[path.stem]
