"""What a failing disk or a careless edit does to a file."""

import re


def change_a_byte(path):
    """In a text, a letter or a digit, so that its format does not give the change away."""
    data = bytearray(path.read_bytes())
    middle = len(data) // 2
    found = re.compile(rb"[2-7b-y]").search(data, middle) if path.suffix.startswith(".json") else None
    data[found.start() if found else middle] ^= 1
    path.write_bytes(data)
