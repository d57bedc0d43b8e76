"""The package as it is installed, away from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parent.parent
CHECK = """
import sys
sys.path.insert(0, "site")
import retrykit as rk
assert "site" in rk.datasets.path("simulated").parts
assert "Simulated data" in rk.report("page.html", rk.datasets.path("simulated")).read_text("utf-8")
assert "IPython" not in sys.modules and "matplotlib" not in sys.modules
print(rk.load(rk.datasets.path("mixed-tools")).calls.height, len(rk.copy_notebooks("mine")))
"""


@pytest.mark.slow
def test_the_wheel_carries_its_data_notebooks_templates_and_types(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as contents:
        contents.extractall(tmp_path / "site")
    assert (tmp_path / "site/retrykit/py.typed").exists()
    assert not [*tmp_path.rglob(".ipynb_checkpoints"), *tmp_path.rglob("__pycache__")]
    run = subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, capture_output=True, text=True)
    assert (run.stderr, run.stdout) == ("", f"56 {len(list(ROOT.glob('notebooks/*.ipynb')))}\n")
