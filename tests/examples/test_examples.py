import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_each_script_improves_on_its_rules(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    results = runpy.run_path(str(script), run_name="__main__")
    assert results["after"] > results["before"]
    assert f"{results['after']:.1%}" in capsys.readouterr().out
    assert script.name in (EXAMPLES / "README.md").read_text()


@pytest.mark.slow
def test_the_notebook_trains_a_better_classifier(tmp_path):
    notebook = nbformat.read(EXAMPLES / "train_classifier.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert after > before"))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("concavity" in data.get("text/html", "") for data in shown)
    assert (tmp_path / "report.html").exists()
