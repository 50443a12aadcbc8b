"""Runs the example notebook in a real kernel."""

import nbformat
import pytest
from jupyter_client import KernelManager
from manual.pages import ROOT
from nbclient import NotebookClient

NOTEBOOK = ROOT / "examples/federation.ipynb"


def test_the_notebook_is_valid_and_is_kept_without_output():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert [cell.id for cell in notebook.cells if cell.get("outputs")] == []


@pytest.mark.slow
def test_the_notebook_runs(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    # Unix sockets open no port. Their paths must be short.
    manager = KernelManager(transport="ipc", ip=str(tmp_path_factory.mktemp("k") / "s"))
    folder = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, manager, timeout=600, resources=folder).execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert "verdicts that differ: 0\n" in outputs[-1].text
