"""What checksums cost on a file of 1 GB, as the least of five timings: python -m tests.storage.cost"""

import os
import tempfile
import timeit

from stepweave.storage import DiskLocation
from stepweave.storage.integrity import is_whole, read_checked, write_checked


def main():
    data = os.urandom(10**6) * 1000
    with tempfile.TemporaryDirectory() as scratch:
        file = DiskLocation.resolve(scratch) / "model"

        def after_a_copy():
            file.path.touch()
            is_whole(file)

        timed = {
            "write": lambda: file.write_bytes(data),
            "write with a checksum": lambda: write_checked(file, data),
            "read": file.read_bytes,
            "read with a checksum": lambda: read_checked(file),
            "reuse": lambda: is_whole(file),
            "first reuse after a copy": after_a_copy,
        }
        for name, work in timed.items():
            print(f"{name}: {min(timeit.repeat(work, number=1, repeat=5)):.4f} s")


if __name__ == "__main__":
    main()
