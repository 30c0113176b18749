import sys

from stepweave.cli.main import program

sys.exit(program())
