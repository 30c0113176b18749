"""Parquet through the storage door."""

import pyarrow as pa
import pyarrow.parquet as pq

from stepweave.storage import Location


def read_table(file: Location, columns: list[str] | None = None) -> pa.Table:
    with file.open() as stream:
        return pq.ParquetFile(stream).read(columns, use_threads=False)


def write_table(file: Location, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    # Nearly all bytes are floats, which do not compress.
    pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
    file.write_bytes(sink.getvalue().to_pybytes())
