"""How large a run may be."""

MAX_PROCESSES = 128  # for environments or workers
MAX_COUNT = 10**18  # of steps and the like, which are stored in 64 bits
MAX_REPEATS = 10_000_000
MAX_WIDTH, MAX_LAYERS = 65_536, 256
