"""What strict nbval, which runs the notebooks, does not see."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_cell_is_short_and_was_run_in_order(path):
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert max(len(cell["source"]) for cell in cells) <= 15
    assert not [output for cell in cells for output in cell["outputs"] if output.get("name") == "stderr"]


def test_nbval_fails_when_a_stored_number_is_changed(tmp_path):
    notebook = json.loads(NOTEBOOKS[0].read_bytes())
    outputs = (output.get("data", {}) for cell in notebook["cells"] for output in cell.get("outputs", []))
    shown = next(data for data in outputs if "47" in "".join(data.get("text/plain", "")))
    shown["text/plain"] = "".join(shown["text/plain"]).replace("47", "48")
    (tmp_path / "changed.ipynb").write_text(json.dumps(notebook))
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "changed.ipynb"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in run.stdout
    assert "Cell outputs differ" in run.stdout
