"""Diffusion models as image manifolds: loading, sampling, inversion and captions."""

from aca_lightning.manifolds.base import Manifold, fastest_dtype
from aca_lightning.manifolds.loading import load_manifold

__all__ = ["Manifold", "fastest_dtype", "load_manifold"]
