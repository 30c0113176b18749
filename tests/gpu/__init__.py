"""Proves a GPU in one command, from a clone in which only torch, numpy and safetensors are installed."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).parents[2] / folder) for folder in ("platform", "models")]
