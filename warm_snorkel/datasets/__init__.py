"""The demo table and its rules."""

import pandas as pd
from sklearn.datasets import load_breast_cancer


def demo_table() -> pd.DataFrame:
    """scikit-learn's breast cancer data, with snake_case columns and the class names in `diagnosis`."""
    data = load_breast_cancer(as_frame=True)
    table = data.data.rename(columns=lambda name: name.replace(" ", "_"))
    return table.assign(diagnosis=data.target_names[data.target].tolist())
