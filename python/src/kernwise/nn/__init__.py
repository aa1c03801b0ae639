"""Layers. They are in `kernwise.nn.functional`."""

from . import functional

__all__ = ["functional"]
