"""The widget behind `model.annotate()`, for Jupyter, VS Code and Colab."""

from importlib.util import find_spec
from typing import Any

from warm_snorkel.errors import WarmError

__all__ = ["annotate"]


def annotate(model: Any, show: Any = None, **options: Any) -> Any:
    """An `AnnotationWidget` for any fitted model that asks questions."""
    if find_spec("anywidget") is None:
        raise WarmError("The widget needs anywidget. Install it with: pip install 'warm-snorkel[notebook]'")
    from warm_snorkel.notebook.widget import AnnotationWidget

    return AnnotationWidget(model, show, **options)
