"""The stated limits on input. docs/settings.md lists them for users."""

MAX_FEATURES = 5_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 20_000  # per column; later ones share one code
MAX_TEXT = 1_000  # characters in an id, a column name or a label; a cell is cut there
MAX_NAMED_ENTITIES = 16
MAX_NESTING = 16
MAX_MESSAGE_BYTES = 1 << 20
MAX_WINDOW = 2_000_000  # labelled rows kept for training
MAX_MAGNITUDE = 1e30  # larger numbers are clipped, so that squares and float32 stay finite
