"""Classifiers: loading them, with their preprocessing inside."""

from aca_lightning.models.classifier import Classifier
from aca_lightning.models.loading import load_classifier

__all__ = ["Classifier", "load_classifier"]
