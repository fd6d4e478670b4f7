"""The default model: a blend of memories of different lengths."""

from driftline.models.blend.model import Blend

__all__ = ["Blend"]
