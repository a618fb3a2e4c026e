__version__ = "0.7.0"

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from textlinks_nb.classifier import TextLinksClassifier

__all__ = ["TextLinksClassifier"]


def __getattr__(name: str) -> Any:
    """Import the classifier, and scikit-learn with it, only on first use."""
    if name in __all__:
        from textlinks_nb import classifier

        return getattr(classifier, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
