import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_refined_band_comes_close_to_the_true_one():
    results = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "eeg_windows.py"))
    assert results["band"] == pytest.approx(results["TRUE_BAND"], abs=1)
    assert results["after"] > 0.95
