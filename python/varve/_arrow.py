"""Arrow data on its way into the library and out of it."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from varve import _native, _values


class _Capsules:
    """Offers capsules through the Arrow PyCapsule protocol."""

    def __init__(self, schema: object, array: object = None) -> None:
        self._schema = schema
        self._array = array

    def __arrow_c_schema__(self) -> object:
        return self._schema

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._schema, self._array


def schema_of(capsule: object) -> pa.Schema:
    return pa.schema(_Capsules(capsule))


def _read_back(file: IO[bytes], failure: BaseException | None) -> Iterator[pa.RecordBatch]:
    with file:
        if failure:
            raise failure
        file.seek(0)
        yield from pa.ipc.open_stream(file)


class Result:
    """The batches of a native result, which is closed as soon as it ends, fails or is dropped."""

    def __init__(self, handle: object, on_close: Callable[[], None] | None = None) -> None:
        self._handle = handle
        self._on_close = on_close
        self._lock = threading.Lock()
        self._aside: Iterator[pa.RecordBatch] | None = None
        self.schema = schema_of(_native.result_schema(handle))

    def close(self) -> None:
        self._handle = None
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close()

    __del__ = close

    def _pull(self) -> pa.RecordBatch | None:
        if self._aside is not None:
            return next(self._aside, None)
        array = _native.result_next(self._handle)
        if array is None:
            return None
        return pa.record_batch(_Capsules(_native.result_schema(self._handle), array))

    def set_aside(self) -> None:
        """Closes the native result, and keeps its remaining batches in a temporary file."""
        import tempfile  # Only now, because it is slow to import.

        with self._lock:
            if self._handle is None:
                return
            file = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives this call)
            try:
                with pa.ipc.new_stream(file, self.schema) as writer:
                    while (batch := self._pull()) is not None:
                        writer.write_batch(batch)
                self._aside = _read_back(file, None)
            except BaseException as failure:
                # It belongs to the reader, which must not seem to have ended.
                self._aside = _read_back(file, failure)
                if not isinstance(failure, Exception):
                    raise
            finally:
                self.close()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            while True:
                with self._lock:
                    batch = self._pull()
                if batch is None:
                    return
                yield batch
        finally:
            self.close()

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(list(self._batches()), self.schema)

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self._batches())


def _table_of_frame(frame: Any) -> pa.Table:
    # An index with no name is only row labels; one with a name is a column.
    is_named = any(name is not None for name in frame.index.names)
    table = pa.Table.from_pandas(frame, preserve_index=is_named)
    sources = [column for _, column in frame.items()]
    if is_named:
        sources += [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    for name, source, column in zip(table.column_names, sources, table.columns, strict=True):
        if source.dtype == object:
            _values.check_kept(name, source, column)
    return table


def _as_arrow(data: Any) -> Any:
    # pandas may not be imported, or another thread may be halfway through importing it.
    data_frame: Any = getattr(sys.modules.get("pandas"), "DataFrame", ())
    if isinstance(data, data_frame):
        return _table_of_frame(data)
    if hasattr(data, "__arrow_c_stream__"):
        return data
    if hasattr(data, "__arrow_c_array__"):
        return pa.record_batch(data)
    if isinstance(data, Mapping):
        return _values.table_of_columns(data)
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        return _values.table_of_rows(data)
    raise TypeError(
        "data must be Arrow (pyarrow, polars or pandas), a dict of columns or a list of one or "
        f"more dicts, not {type(data).__name__}"
    )


def batches_of(data: object) -> list[pa.RecordBatch]:
    """At least one, which may have no rows."""
    table = pa.table(_as_arrow(data))
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]


# A reader that a write has taken rows from looks like one that never had them.
_spent_readers: weakref.WeakSet[pa.RecordBatchReader] = weakref.WeakSet()


@contextmanager
def input_stream(data: object) -> Iterator[object]:
    """A stream capsule of `data`.

    The C interface turns a reader's exception, KeyboardInterrupt included, into mere text. So it
    is kept on the way in, and raised again in place of the failure that it caused.
    """
    source = _as_arrow(data)
    raised: list[BaseException] = []

    def watch(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        try:
            for batch in reader:
                _spent_readers.add(reader)
                yield batch
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            raised.append(error)
            raise

    if isinstance(source, pa.RecordBatchReader):
        if source in _spent_readers:
            raise ValueError("an earlier write has used up rows of this reader; make a new one")
        source = pa.RecordBatchReader.from_batches(source.schema, watch(source))
    try:
        yield source.__arrow_c_stream__()
    except Exception:
        if raised:
            raise raised.pop() from None
        raise


def _has_nanoseconds(column: pa.ChunkedArray) -> bool:
    if not pa.types.is_timestamp(column.type) or column.type.unit != "ns":
        return False
    try:
        column.cast(pa.timestamp("us", column.type.tz))
    except pa.ArrowInvalid:
        return True
    return False


def is_sample(schema: object) -> bool:
    """Whether data stands in for a schema."""
    return hasattr(schema, "__arrow_c_stream__") or hasattr(schema, "columns")


def schema_for_table(given: Any) -> pa.Schema:
    """A schema as it is, or that of sample data, with real nanoseconds marked to be kept."""
    if not is_sample(given):
        return pa.schema(given)
    sample = pa.table(_as_arrow(given))
    fields = []
    for field, column in zip(sample.schema, sample.columns, strict=True):
        if _has_nanoseconds(column):
            name = "timestamptz_ns" if field.type.tz else "timestamp_ns"
            fields.append(field.with_metadata({"varve.type": name}))
        else:
            fields.append(field)
    return pa.schema(fields)
