"""One table: appending to it and reading it without SQL."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from varve import (
    _aggregate,
    _arrow,
    _commit,
    _display,
    _filter,
    _native,
    _settings,
    _transaction,
    _values,
)
from varve._aggregate import Aggregate
from varve._commit import CommitOptions
from varve._feed import Changes, snapshot_text
from varve._filter import Moment
from varve._options import Change, ChangeOptions, Read, ReadOptions
from varve._results import AppendPlan, AppendResult, ChangeResult, warned
from varve._settings import Setting
from varve._window import MATCHES, Window, microseconds
from varve._writer import Writer, WriterOptions
from varve.errors import InvalidError

if TYPE_CHECKING:
    from varve.lake import Lake

__all__ = ["Table"]


class _ColumnAction(IntEnum):
    ADD = 0
    RENAME = 1
    WIDEN = 2
    DROP = 3


class Table:
    """A table of a lake, from `Lake.table` or `Lake.create_table`.

    It may be shared between threads, used after a fork, and pickled.
    """

    def __init__(self, lake: "Lake", name: str, handle: object) -> None:
        self.lake = lake
        self.name = name
        self._handle = _transaction.TableHandle(
            lake._handle,
            handle,
            lambda: _native.table_open(lake._handle.get(), name),
            lake._sql_has_begun,
        )

    @property
    def schema(self) -> pa.Schema:
        """The columns, with their Iceberg field ids."""
        return _arrow.schema_of(_native.table_schema(self._handle.get()))

    def append(
        self,
        data: object,
        *,
        batch_id: str | None = None,
        maintain: bool | None = None,
        add_columns: bool = False,
        keep_ingest_time: bool = False,
        commit: CommitOptions | None = None,
    ) -> AppendResult:
        """Add all rows of `data` in one durable commit, or none.

        Args:
            data: Any Arrow table, batch or stream (pyarrow, polars, pandas), a dict of columns,
                or a list of dicts. Columns are matched by name. A value that does not fit its
                column exactly is an error; a time without a zone is in UTC.
            batch_id: Makes a retry safe: an id that the table has seen does nothing.
            maintain: Whether to maintain the table afterwards; None leaves it to the table.
            add_columns: First add the columns, nested ones too, that the table lacks.
            keep_ingest_time: Store the `_ingest_ts` that the rows bring, not the present time.
                A row then loses to a copy in the table that has a later one.
        """
        choice = _settings.choice(maintain)
        if isinstance(data, list) and not data:
            data = self.schema.empty_table()
        with self._input(data) as stream:
            result = _native.table_append(
                self._handle.get(),
                stream,
                batch_id,
                choice,
                add_columns,
                keep_ingest_time,
                _commit.pack(commit),
            )
        return warned(AppendResult(**result))

    def writer(self, **options: Unpack[WriterOptions]) -> Writer:
        """A writer that takes rows one at a time, and commits them together. Close it.

        Args:
            every: The longest that a row waits for its commit: "5s", or "60s" with a journal.
            journal: A local folder in which rows are durable until they are committed.
            sync_every: The longest that a row waits for the journal: "1s".
            buffer_bytes: The most that waits in memory. Past it a write waits.
            maintain: As for `append`.
        """
        return self.lake.writer(self.name, **options)

    def adapt(self, data: object, *, tags: str | Sequence[str] = ()) -> bool:
        """Make the table ready for rows that have outgrown it, and say whether it had to change.

        It gains their new columns, of which `tags` join its series key. An integer column that
        cannot hold them becomes `double`, and microseconds nanoseconds, by a rewrite.
        """
        names = _settings.names(tags)
        changed = False
        for batch in _arrow.batches_of(data):
            schema, rows = batch.__arrow_c_array__()
            changed |= _native.table_adapt(self._handle.get(), schema, rows, names)
        return changed

    def delete(
        self,
        **options: Unpack[ChangeOptions],
    ) -> ChangeResult:
        """Delete the rows that `scan` would give, in one commit. For other conditions use SQL.

        At least one of `series`, `start` and `end` is needed; SQL's TRUNCATE deletes every row.
        `batch_id`, `maintain` and `commit` are as for `append`, here and in the other changes.
        """
        change = Change(**options)
        if change.filter is None:
            raise TypeError("delete needs series, start or end")
        return self._change(change)

    def update(
        self,
        values: Mapping[str, object],
        **options: Unpack[ChangeOptions],
    ) -> ChangeResult:
        """Set columns to constants in the rows that `scan` would give, in one commit.

        An update that would give two rows the same dedup key is refused.
        """
        return self._change(Change(**options), values=_filter.assignments(values))

    def merge(
        self,
        data: object,
        *,
        batch_id: str | None = None,
        maintain: bool | None = None,
        commit: CommitOptions | None = None,
    ) -> ChangeResult:
        """In one commit, update the rows that have the keys of `data`, and add the others.

        The key is the dedup key or the primary key, and `data` may have each only once. Columns
        that it lacks keep their values. The arguments are as for `append`.
        """
        choice = _settings.choice(maintain)
        if not isinstance(data, pa.Table | pa.RecordBatch):
            _values.check_whole_structs(data, self.schema)
        if isinstance(data, list):
            _values.check_same_columns(data)
            data = data or self.schema.empty_table()
        with _arrow.input_stream(data) as stream:
            result = _native.table_merge(
                self._handle.get(), stream, batch_id, choice, _commit.pack(commit)
            )
        return ChangeResult(**result)

    def overwrite(
        self,
        data: object,
        *,
        replace_unseen: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> ChangeResult:
        """In one commit, delete the rows that `scan` would give, by default all, and add `data`.

        Raises ConflictError rather than undo what another writer has committed since this thread
        read the rows, unless `replace_unseen` is set.
        """
        with self._input(data) as stream:
            return warned(self._change(Change(**options), None, stream, replace_unseen))

    @contextmanager
    def transaction(self) -> Iterator["Table"]:
        """Make one commit of the writes in a `with` block, or none if it raises.

        The thread or task sees this table as it was on entry, and the lake's others as they were
        when it first used them, with its own writes. `Lake.sql` takes part. It can write to one
        table. If leaving the block raises ConflictError, nothing was written: run it again.
        """
        with _transaction.run(self.lake._handle):
            self._handle.get()
            yield self

    def plan_append(self, *, batch_id: str | None = None) -> AppendPlan:
        """Start an append whose parts other processes write. Its rows share one ingest time."""
        text, duplicate = _native.table_plan_append(self._handle.get(), batch_id)
        return AppendPlan(text=text, duplicate=duplicate)

    def write_part(self, plan: AppendPlan, part: int, data: object) -> str:
        """Write `data` into files, commit nothing, and return their description.

        Copies of a row are ordered as if the parts were one input, by rising `part`.
        """
        if not 0 <= part < 2**32:
            raise ValueError(f"part must be from 0 to {2**32 - 1}, not {part}")
        with self._input(data) as stream:
            return _native.table_write_part(self._handle.get(), plan.text, part, stream)

    def commit_parts(
        self,
        plan: AppendPlan,
        descriptions: Sequence[str],
        *,
        maintain: bool | None = None,
        keep_ingest_time: bool = False,
        commit: CommitOptions | None = None,
    ) -> AppendResult:
        """Add the files of one description for each part in one commit. A repeat does nothing."""
        choice = _settings.choice(maintain)
        result = _native.table_commit_parts(
            self._handle.get(),
            plan.text,
            tuple(descriptions),
            choice,
            keep_ingest_time,
            _commit.pack(commit),
        )
        return warned(AppendResult(**result))

    def view_sql(self, engine: str, *, name: str | None = None, catalog: str | None = None) -> str:
        """The statement with which "duckdb", "spark" or "trino" makes a deduplicating view.

        Args:
            name: The view's name; by default the table's, followed by "_view".
            catalog: What the engine calls the catalog that has the table.
        """
        return _native.table_engine_view(self._handle.get(), engine, name, catalog)

    def scan(
        self,
        columns: Sequence[str] | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """Read rows, deduplicated, with each series in time order.

        Args:
            columns: The columns to read; None for all.
            series: For each column named, the value or the list of values to keep. None matches
                null.
            start: The first time to keep. A time without a zone is in UTC.
            end: The first time to leave out.
            at: Read an earlier snapshot: its id, a tag, or a datetime at which it was current.
            dictionary_keys: Give text keys as dictionary arrays, which take far less memory.
        """
        return self._read(columns, Read(**options)).to_table()

    def stream(
        self,
        columns: Sequence[str] | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.RecordBatchReader:
        """As `scan`, batch by batch in bounded memory, from the table as it is now."""
        read = Read(**options)
        self.refresh()  # A stream often feeds an overwrite, which a stale one would fail.
        return self._read(columns, read).to_reader()

    def latest(
        self,
        columns: Sequence[str] | None = None,
        *,
        rows: int = 1,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """The newest row of each series, among the rows that `scan` would give.

        With `rows`, that many of each, in no particular order.
        """
        if rows < 1:
            raise ValueError(f"rows must be at least 1, not {rows}")
        return self._read(columns, Read(**options), latest=rows).to_table()

    def aggregate(
        self,
        aggregates: Mapping[str, Aggregate],
        *,
        by: str | Sequence[str] = (),
        every: str | timedelta | None = None,
        origin: Moment | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """Aggregate the rows that `scan` would give, inside the scan. Groups come in no order.

        Args:
            aggregates: For each result column, `(function, column)` or, as in
                `("integral", "value", "linear")`, with an argument or a second column; or "count"
                for the rows. An expression such as "price * size" serves for any column.
            by: Columns or expressions to group by. Those of the series key are the fastest.
            every: Also group by time, as "bucket": a timedelta, or text such as "250ms", "15m"
                or "3 months". Buckets are in UTC, and agree with SQL's `time_bucket`.
            origin: A time at which a bucket starts.
        """
        read = Read(**options)
        origin_us = _aggregate.origin_us(origin)
        groups = _native.table_aggregate(
            self._handle.get(),
            read.snapshot,
            _aggregate.calls(aggregates),
            _settings.names(by),
            _aggregate.width(every),
            origin_us is not None,
            origin_us or 0,
            read.filter,
            read.dictionary_keys,
        )
        return _arrow.Result(groups).to_table()

    def window(
        self,
        windows: Mapping[str, Window],
        columns: Sequence[str] | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """The rows that `scan` would give, by series and time, and a column for each window."""
        read = Read(**options)
        rows = _native.table_window(
            self._handle.get(),
            read.snapshot,
            tuple(window._call(name) for name, window in windows.items()),
            None if columns is None else _settings.names(columns),
            read.filter,
            read.dictionary_keys,
        )
        return _arrow.Result(rows).to_table()

    def asof(
        self,
        rows: object,
        columns: Sequence[str] | None = None,
        *,
        by: str | Sequence[str] = (),
        time: str,
        match: str = "at or before",
        tolerance: timedelta | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """Add to each of `rows` this table's row as of its time, or nulls. They come in no order.

        Args:
            rows: As for `append`.
            columns: This table's columns to add. One whose name is taken ends in "_right".
            by: The columns of the series key that `rows` have. `series` must fix the others.
            time: The column of `rows` that holds the time, in the type of this table's.
            match: Or "before", "at or after" or "after".
            tolerance: A row further away than this does not match.
        """
        read = Read(**options)
        if match not in MATCHES:
            raise InvalidError(f"match must be one of {', '.join(MATCHES)}, not {match!r}")
        with _arrow.input_stream(rows) as stream:
            joined = _native.table_asof(
                self._handle.get(),
                read.snapshot,
                stream,
                None if columns is None else _settings.names(columns),
                _settings.names(by),
                time,
                MATCHES.index(match),
                tolerance is not None,
                microseconds(tolerance or timedelta()),
                read.filter,
            )
            return _arrow.Result(joined).to_table()

    def maintain(
        self,
        *,
        dry_run: bool = False,
        retention: bool = True,
        compact: bool = True,
        expire: bool = True,
        shard: tuple[int, int] = (0, 1),
    ) -> dict[str, Any]:
        """Do all of the table's upkeep now, and count what was done.

        Args:
            dry_run: Only count what would be read and removed.
            retention: Whether to drop expired partitions.
            compact: Whether to merge files.
            expire: Whether to expire snapshots and delete the files that are due.
            shard: `(i, n)` to be worker i, from 0, of n that share the partitions.
        """
        report = _native.table_maintain(
            self._handle.get(), dry_run, retention, compact, expire, shard
        )
        return dict(json.loads(report))

    def erase(self) -> dict[str, Any]:
        """Remove deleted rows from the store now, and with them the table's history.

        `ok` is the verdict; `holders` names what may still have them, such as a tag.
        """
        return dict(json.loads(_native.table_erase(self._handle.get())))

    def check(self) -> dict[str, Any]:
        """Read the whole table and verify it. `ok` is the verdict; `problems` names the damage."""
        return dict(json.loads(_native.table_check(self._handle.get())))

    def info(self) -> dict[str, Any]:
        """The schema, contract, features, sizes and freshness, as `varve info --json` has them."""
        return dict(json.loads(_native.table_info(self._handle.get())))

    def settings(self) -> list[dict[str, Any]]:
        """Every setting, with its name, meaning, default and value for this table."""
        return list(json.loads(_native.table_settings(self._handle.get())))

    def alter(
        self,
        properties: Mapping[str, Setting] | None = None,
        *,
        dry_run: bool = False,
        **settings: Setting,
    ) -> dict[str, int]:
        """Change settings in one commit: `alter(retention="30d")`. None restores a default.

        Returns `rows_to_drop`: the rows that a shorter retention will have maintenance drop.
        With `dry_run` they are only counted. A new `series_key` or `chunk` rewrites the table.
        """
        changes = _settings.pairs(properties, settings, keep_none=True)
        return {"rows_to_drop": _native.table_alter(self._handle.get(), changes, dry_run)}

    def add_column(self, column: str, type_name: str, *, default: object = None) -> None:
        """Add an optional column, as in `add_column("position.z", "double")`.

        In a version 3 table, `default` is its value in the rows so far and in those that lack it.
        """
        if isinstance(default, bytes):
            default = default.hex()
        text = None if default is None else str(default)
        _native.table_change_column(self._handle.get(), _ColumnAction.ADD, column, type_name, text)

    def rename_column(self, column: str, new_name: str) -> None:
        """Rename a column. The contract and rollups follow it."""
        _native.table_change_column(self._handle.get(), _ColumnAction.RENAME, column, new_name)

    def widen_column(self, column: str, type_name: str) -> None:
        """Change `int` to `long`, `float` to `double`, or a decimal to one with more digits.

        An integer to `double`, and microseconds to nanoseconds, rewrite the table.
        """
        _native.table_change_column(self._handle.get(), _ColumnAction.WIDEN, column, type_name)

    def drop_column(self, column: str) -> None:
        """Drop a column that neither the contract nor a rollup needs."""
        _native.table_change_column(self._handle.get(), _ColumnAction.DROP, column, None)

    def changes(
        self,
        consumer: str | None = None,
        *,
        since: int | str | datetime | None = None,
        until: int | str | datetime | None = None,
        hold: str | timedelta | None = None,
        after: int | None = None,
    ) -> Changes:
        """The upserts and deletes that bring a copy of the table up to date.

        Args:
            consumer: Go on from where this one last acknowledged. A new name gives every row.
            since: Without a consumer, start after this snapshot id, tag or time, or else with
                every row.
            until: Without a consumer, end there.
            hold: How long the table waits for the consumer's next run; at first 7 days.
            after: Acknowledge this `Changes.position` first. Stored together with the copy, it
                gives each change exactly once. An empty copy is at 0.
        """
        ends = snapshot_text(since), snapshot_text(until)
        held = _settings.setting_text("hold", hold)
        start = after is not None, after or 0
        return Changes(*_native.changes_open(self._handle.get(), consumer, *ends, held, *start))

    def consumers(self) -> list[dict[str, Any]]:
        """The consumers of `changes`: each one's place, and until when that is held."""
        return list(json.loads(_native.table_consumers(self._handle.get())))

    def drop_consumer(self, name: str) -> None:
        """Forget a consumer, and let its snapshots expire."""
        _native.table_drop_consumer(self._handle.get(), name)

    def history(self) -> list[dict[str, Any]]:
        """The snapshots that have not expired, oldest first."""
        return list(json.loads(_native.table_history(self._handle.get())))

    def tag(self, name: str, version: int | str | None = None) -> None:
        """Name a snapshot, given by its id or a tag or else the current one, and keep it."""
        _native.table_tag(self._handle.get(), name, None if version is None else str(version))

    def untag(self, name: str) -> None:
        """Remove a tag, and let its snapshot expire."""
        _native.table_untag(self._handle.get(), name)

    def rollback(self, version: int | str) -> None:
        """Go back to the rows of a snapshot, given by its id or a tag. The columns stay."""
        _native.table_rollback(self._handle.get(), str(version))

    def upgrade(self, *, stable_row_ids: bool = False) -> None:
        """Move to Iceberg format version 3, for good. No data is rewritten.

        Rows get their `_row_id` with the next snapshot, which `stable_row_ids` adds at once.
        """
        _native.table_upgrade(self._handle.get(), stable_row_ids)

    def commit(self, options: CommitOptions) -> None:
        """Commit just what the options ask for, such as the second step of a migration."""
        _native.table_commit(self._handle.get(), _commit.pack(options))

    def bookmark(self, name: str) -> str | None:
        """A text that commits have moved along with the rows; see `CommitOptions.bookmark`.

        It outlasts compaction, expiry and other engines' commits, and goes back with a rollback.
        """
        return _native.table_bookmark(self._handle.get(), name)

    def publish_delta(self, *, checkpoint: str | None = None) -> dict[str, Any]:
        """Keep a Delta log over the table's files from now on; `checkpoint` is classic or v2."""
        text = _native.table_publish_delta(self._handle.get(), checkpoint)
        report: dict[str, Any] = json.loads(text)
        return report

    def refresh(self) -> None:
        """Look for other writers' commits now, whatever `version-check-interval` says."""
        _native.table_refresh(self._handle.get())

    def _input(self, data: object) -> AbstractContextManager[object]:
        if isinstance(data, list):
            _values.check_keys(data, self._key_columns)
        return _arrow.input_stream(data)

    def _key_columns(self) -> list[str]:
        values = {setting["name"]: setting["value"] for setting in self.settings()}
        keys = f"{values['series-key'] or ''},{values['dedup-key'] or ''}"
        return list(filter(None, keys.split(","))) if values["dedup"] == "true" else []

    def _change(
        self,
        change: Change,
        values: _filter.Filter | None = None,
        stream: object = None,
        replace_unseen: bool = False,
    ) -> ChangeResult:
        return ChangeResult(
            **_native.table_change(
                self._handle.get(), change.filter, values, stream, replace_unseen, *change.how
            )
        )

    def _read(self, columns: Sequence[str] | None, read: Read, *, latest: int = 0) -> _arrow.Result:
        names = None if columns is None else _settings.names(columns)
        return _arrow.Result(
            _native.table_scan(
                self._handle.get(), read.snapshot, names, read.filter, latest, read.dictionary_keys
            )
        )

    def __reduce__(self) -> tuple[object, ...]:
        return self.lake.table, (self.name,)

    def __repr__(self) -> str:
        return f"<varve.Table {self.name} in {self.lake.location}>"

    def _repr_html_(self) -> str:
        return _display.table_html(self.info())
