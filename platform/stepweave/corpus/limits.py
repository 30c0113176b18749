"""The largest corpus parts that are read. Each is far above real data, and past it comes a message."""

LINE_CHARACTERS = 5_000_000
NESTING = 32
STEPS = 500
MATERIALS = 500
REFERENCES = 100
TEXT_CHARACTERS = 20_000  # of a step, material, title or name; a reference may fill its line
FILE_BYTES = 200_000_000
PIXELS = 150_000_000
VECTOR_VALUE = 1e15  # the squares of a million such numbers still add up within float32

STEP_WORDS = 500  # that a model writes for one step. A longer step is read, trained on and scored whole.
