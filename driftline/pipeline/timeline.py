"""A bounded history of the stream, for the report and the dashboard."""

from driftline.core.rows import Layout
from driftline.core.state import Stateful
from driftline.pipeline.scene import Scene


class Timeline(Stateful):
    def grow(self, layout: Layout) -> None:
        """Called before the first row, when columns or classes appear, and before `restore`."""

    def observe(self, scene: Scene) -> None:
        """Take in the new rows and labels."""
