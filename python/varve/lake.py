"""A warehouse of tables, and SQL over them."""

import atexit
import json
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from varve import _aggregate, _arrow, _commit, _display, _native, _secrets, _settings, _transaction
from varve._aggregate import Aggregate
from varve._bindings import Bindings
from varve._commit import CommitOptions
from varve._filter import Moment, refuse_missing
from varve._handle import ProcessHandle
from varve._results import AppendResult, Description, warned
from varve._serve import Server, Tokens
from varve._settings import Pairs, Setting
from varve._writer import Writer, WriterOptions
from varve.errors import Error, InvalidError, UnsupportedError
from varve.table import Table

if TYPE_CHECKING:
    from varve._sql import Parameters, Sessions

__all__ = ["Lake"]

Location = str | os.PathLike[str]

_open_handles: weakref.WeakSet[ProcessHandle] = weakref.WeakSet()


@atexit.register
def _finish_maintenance() -> None:
    """The interpreter may exit without closing a lake, whose thread would be cut off in a merge."""
    for handle in list(_open_handles):
        try:
            if handle.is_open():
                _native.lake_finish_maintenance(handle.get(), False)
        except Error as error:
            message = f"the rows are committed, but maintenance failed: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def _warned(text: str) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(text)
    for warning in report.get("warnings", ()):
        warnings.warn(warning, stacklevel=3)
    return report


def _schema_arguments(schema: object) -> tuple[object | None, str | None]:
    """A schema as either a capsule or text."""
    if schema is None or isinstance(schema, str):
        return None, schema
    return _arrow.schema_for_table(schema).__arrow_c_schema__(), None


def _reopen(location: str, options: Pairs, now: str | None) -> "Lake":
    return Lake(location, settings=dict(options), now=now)


class Lake:
    """The tables under one location, with the threads and the cache that they share.

    It may be shared between threads, used after a fork, and pickled. A pickle holds no
    credentials, but `multiprocessing` passes them to its workers.

    Args:
        location: A path, `s3://bucket/prefix` or an `http(s)://` address. The default is
            `$VARVE_WAREHOUSE`, then `./warehouse`. Nothing is created until the first table is.
        storage_options: Such as `aws_endpoint` and `aws_region`.
        settings: Such as `memory-limit` and `threads`.
        now: A fixed time that replaces the clock.
        catalog: The address of an Iceberg REST catalog, which then has the tables.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        storage_options: Mapping[str, Setting] | None = None,
        settings: Mapping[str, Setting] | None = None,
        now: datetime | str | None = None,
        catalog: str | None = None,
    ) -> None:
        if location is None:
            location = os.environ.get("VARVE_WAREHOUSE") or "warehouse"
        if catalog is not None:
            storage_options = {**(storage_options or {}), "catalog": catalog}
        self._options = _settings.pairs(storage_options, settings)
        refuse_missing("now", now)
        self._now = now.isoformat() if isinstance(now, datetime) else now
        handle = _native.lake_open(os.fsencode(location), self._options, self._now)

        self.location = _native.lake_location(handle)
        reopen = partial(_native.lake_open, os.fsencode(self.location), self._options, self._now)
        self._handle = ProcessHandle(handle, reopen)
        _open_handles.add(self._handle)
        self._thread = threading.local()

    @property
    def bindings(self) -> Bindings:
        """What keeps tables in step with Iggy, Kafka and MQTT topics."""
        return Bindings(self._handle)

    @property
    def tokens(self) -> Tokens:
        """Who may use the lake's servers."""
        return Tokens(self._handle)

    def serve(
        self,
        *,
        source_options: Mapping[str, Setting] | None = None,
        **settings: Setting | os.PathLike[str],
    ) -> Server:
        """Start `varve serve` on threads of its own. It logs to the logger `varve.serve`.

        Args:
            source_options: For the brokers of the bindings, and not stored.
            settings: The command's flags, such as `http="127.0.0.1:0"` or `journal="folder"`.
        """
        return Server(self._handle, settings, source_options)

    def tables(self) -> list[str]:
        """The sorted `namespace.table` names."""
        return _native.lake_tables(self._handle.get())

    def table(self, name: str) -> Table:
        """Open the table `namespace.table`."""
        return Table(self, name, _native.table_open(self._handle.get(), name))

    def writer(self, name: str, **options: Unpack[WriterOptions]) -> Writer:
        """As `Table.writer`. With a journal that has been used, the table may be out of reach."""
        self._for_change("writer")
        return Writer(self, name, **options)

    def prefetch(self, name: str, *, footers: bool = True) -> None:
        """Fetch now, on any thread, what the first `table(name)` would.

        Without `footers` those of the data files are left out, which `latest` does not need.
        """
        _native.table_prefetch(self._handle.get(), name, footers)

    def create_table(
        self,
        name: str,
        schema: pa.Schema | Mapping[str, pa.DataType] | pa.Table | str | None = None,
        *,
        template: str | None = None,
        if_not_exists: bool = False,
        commit: CommitOptions | None = None,
        properties: Mapping[str, Setting] | None = None,
        **contract: Setting,
    ) -> Table:
        """Create the table `namespace.table`.

        Args:
            schema: An Arrow schema, or text such as `"device:string,ts:timestamptz,v:double"`; or
                sample data, whose times keep nanoseconds only if they have some.
            template: `narrow`, `wide`, `event` or `dimension`: a ready schema and contract.
            if_not_exists: Open the table if it is there, instead of raising `ExistsError`. A time
                column, key or dedup rule that is named must be the table's.
            properties: Settings and Iceberg properties whose names are not Python names.
            contract: `time_column`, `series_key`, `chunk`, `retention`, `dedup`, `dedup_key`,
                `primary_key`, `ingest_time`, `other_times`, `rows_per_day`, or any other setting.
        """
        capsule, text = _schema_arguments(schema)
        settings = _settings.pairs(properties, contract)
        handle = _native.table_create(
            self._for_change("create_table"),
            name,
            capsule,
            text,
            template,
            settings,
            if_not_exists,
            _commit.pack(commit),
        )
        return Table(self, name, handle)

    def drop_table(self, name: str) -> None:
        """Remove a table and the files in its folder."""
        _native.table_drop(self._for_change("drop_table"), name)

    def replace_table(
        self,
        name: str,
        schema: pa.Schema | Mapping[str, pa.DataType] | pa.Table | str,
        data: object = None,
        *,
        replace_unseen: bool = False,
        properties: Mapping[str, Setting] | None = None,
        **contract: Setting,
    ) -> Table:
        """As `create_table`, but an existing table is replaced, rows and all, in one commit.

        `data` and `replace_unseen` are as for `Table.overwrite`. Earlier snapshots stay readable.
        """
        if data is None and _arrow.is_sample(schema):
            raise TypeError("rows in place of `schema` would empty the table; give `data` as well")
        capsule, text = _schema_arguments(schema)
        settings = _settings.pairs(properties, contract)
        with nullcontext() if data is None else _arrow.input_stream(data) as rows:
            result = _native.table_replace(
                self._for_change("replace_table"),
                name,
                capsule,
                text,
                settings,
                rows,
                replace_unseen,
            )
        warned(AppendResult(**result))
        return self.table(name)

    def rename_table(self, name: str, new_name: str) -> None:
        """Give a table another name, with its history. Open it again afterwards."""
        _native.lake_rename(self._for_change("rename_table"), name, new_name, False)

    def namespaces(self) -> list[str]:
        """The sorted names: `default`, those that were created, and those that hold something."""
        return _native.lake_namespaces(self._handle.get())

    def create_namespace(self, name: str) -> None:
        """Create a namespace that stays while it is empty."""
        _native.namespace_create(self._for_change("create_namespace"), name)

    def drop_namespace(self, name: str) -> None:
        """Remove a namespace that has no tables or views."""
        _native.namespace_drop(self._for_change("drop_namespace"), name)

    def views(self) -> list[str]:
        """The sorted `namespace.view` names."""
        return _native.lake_views(self._handle.get())

    def view(self, name: str) -> dict[str, Any]:
        """A view's `name`, `sql`, `dialect`, `namespace`, `comment`, `columns` and `version`."""
        return _native.view_load(self._handle.get(), name)

    def create_view(
        self,
        name: str,
        sql: str,
        schema: pa.Schema | Mapping[str, pa.DataType],
        *,
        namespace: str | None = None,
        comment: str | None = None,
        replace: bool = False,
    ) -> None:
        """Store a query, unchecked, whose columns are `schema`. SQL's CREATE VIEW works those out.

        `namespace` is for the query's unqualified names; by default it is the view's own.
        """
        capsule = pa.schema(schema).__arrow_c_schema__()
        _native.view_create(
            self._for_change("create_view"), name, sql, capsule, namespace, comment, replace
        )

    def rename_view(self, name: str, new_name: str) -> None:
        """Give a view another name."""
        _native.lake_rename(self._for_change("rename_view"), name, new_name, True)

    def drop_view(self, name: str) -> None:
        """Remove a view."""
        _native.view_drop(self._for_change("drop_view"), name)

    def comment(self, name: str, *, column: str | None = None) -> str | None:
        """The comment of a table or a view, or of one of its columns."""
        return _native.comment_get(self._handle.get(), name, column)

    def set_comment(self, name: str, text: str | None, *, column: str | None = None) -> None:
        """Set that comment. None removes it."""
        _native.comment_set(self._for_change("set_comment"), name, column, text)

    def create_rollup(
        self,
        name: str,
        source: str,
        aggregates: Mapping[str, Aggregate],
        *,
        every: str | timedelta,
        by: str | Sequence[str] = (),
        origin: Moment | None = None,
        where: str | None = None,
        if_not_exists: bool = False,
        **settings: Setting,
    ) -> Table:
        """Create and fill a table that Varve keeps equal to `source`'s aggregates.

        Args:
            aggregates: As for `Table.aggregate`, like `every`, `by` and `origin`. One such as
                `("expression", "turnover / volume")` is computed from the others.
            where: Only rows for which this expression is true count.
            settings: `retention`, `refresh_interval`, `chunk`, or any that can be altered.
        """
        keys = tuple((None, key, None, None) for key in _settings.names(by))
        origin_us = _aggregate.origin_us(origin)
        _native.rollup_create(
            self._for_change("create_rollup"),
            name,
            source,
            _aggregate.width(every),
            origin_us is not None,
            origin_us or 0,
            (*keys, *_aggregate.calls(aggregates)),
            where,
            _settings.pairs(settings),
            if_not_exists,
        )
        return self.table(name)

    def refresh_rollup(self, name: str, *, full: bool = False) -> dict[str, int]:
        """Compute the buckets that have changed, or with `full` all that still have their rows.

        Returns `rows_read`, `rows_written`, and `rows_refused`: the late rows that were left out
        because retention has dropped the rest of their bucket.
        """
        return _native.rollup_refresh(self._for_change("refresh_rollup"), name, full)

    def drop_rollup(self, name: str) -> None:
        """As `drop_table`, but only for a rollup."""
        _native.rollup_drop(self._for_change("drop_rollup"), name)

    def adopt(
        self,
        name: str,
        source: Location | None = None,
        *,
        copy: bool | None = None,
        dry_run: bool = False,
        properties: Mapping[str, Setting] | None = None,
        **contract: Setting,
    ) -> dict[str, Any]:
        """Make an existing table the time-series table `name`, and report what changed.

        The report's `warnings` are also issued as Python warnings.

        Args:
            source: The folder or a metadata file of a table elsewhere, which is left as it is.
                Without it, the table that the lake has under `name` is changed in place.
            copy: False shares the source's files, which it must then not delete. By default they
                are copied, unless they are in the new table's folder.
            dry_run: Change nothing, and count the rows that dedup would hide.
            properties: As for `create_table`.
            contract: As for `create_table`.
        """
        location = None if source is None else os.fsencode(source)
        settings = _settings.pairs(properties, contract)
        copies = _settings.choice(copy)
        text = _native.lake_adopt(
            self._for_change("adopt"), name, location, settings, copies, dry_run
        )
        return _warned(text)

    def copy_table(self, name: str, to: "Lake", *, new_name: str | None = None) -> dict[str, Any]:
        """Copy a table, with all its snapshots, into another lake's warehouse."""
        return _warned(
            _native.table_copy(self._handle.get(), name, to._for_change("copy_table"), new_name)
        )

    def backup(self, to: "Lake", *names: str, replace: bool = False) -> list[dict[str, Any]]:
        """Bring a working copy in another lake up to date. To restore, swap the lakes.

        Args:
            names: Tables and views; by default all. A table and its rollups go together.
            replace: Also what has changes of its own there, and compare every file.
        """
        text = _native.lake_backup(self._handle.get(), to._for_change("backup"), names, replace)
        tables: list[dict[str, Any]] = json.loads(text)["tables"]
        return tables

    def import_files(
        self,
        name: str,
        paths: Location | Sequence[Location],
        *,
        create: bool = True,
        dry_run: bool = False,
        format: str | None = None,
        timezone: str | None = None,
        clock_change: str | None = None,
        time_format: str | None = None,
        time_unit: str | None = None,
        truncate_times: bool = False,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        header_line: int | None = None,
        no_header: bool = False,
        raw: bool = False,
        add_columns: bool = False,
        keep_ingest_time: bool = False,
        merge: bool = False,
        nulls: Sequence[str] = (),
        rejects: Location | None = None,
        follow: timedelta | None = None,
        on_commit: Callable[[dict[str, Any]], object] | None = None,
        batch_id: str | None = None,
        maintain: bool | None = None,
        properties: Mapping[str, Setting] | None = None,
        **contract: Setting,
    ) -> dict[str, Any]:
        """Load files as `varve import` does, with the same options, and return its report.

        A missing table is created with `contract`, unless `create` is false. With `follow`, the
        path is `"-"`: standard input is committed that often until it ends, and `on_commit` gets
        the report of each commit. An exception from it, or Ctrl-C, commits the whole lines in
        hand and is then raised.
        """
        if follow is not None and follow <= timedelta(0):
            raise InvalidError("follow must be a positive time")
        if isinstance(paths, str | os.PathLike):
            paths = [paths]
        report = _native.lake_import(
            self._for_change("import_files"),
            name,
            tuple(os.fsencode(path) for path in paths),
            _settings.pairs(properties, contract),
            not create,
            dry_run,
            format,
            timezone,
            time_format,
            time_unit,
            _settings.names(nulls),
            None if rejects is None else os.fspath(rejects),
            batch_id,
            _settings.choice(maintain),
            delimiter,
            decimal,
            encoding,
            header_line or 0,
            add_columns,
            truncate_times,
            follow // timedelta(microseconds=1) if follow else 0,
            (lambda text: on_commit(json.loads(text))) if on_commit else None,
            clock_change,
            no_header,
            keep_ingest_time,
            raw,
            merge,
        )
        return dict(json.loads(report))

    def sql(self, query: str, parameters: "Parameters" = None) -> pa.Table:
        """Run one or more statements, and return the result of the last.

        `parameters` is a list for `?` and `$1`, or a dict for `$name`. Each thread has a session
        of its own, in which `SET` lasts.
        """
        return (
            self._sessions().query(query, parameters, _transaction.current(self._handle)).to_table()
        )

    def stream(self, query: str, parameters: "Parameters" = None) -> pa.RecordBatchReader:
        """As `sql`, batch by batch.

        Queries may be made while the reader is open. If they need its session, for a `SET` or a
        temporary table, its remaining rows first go to a temporary file.
        """
        return (
            self._sessions()
            .query(query, parameters, _transaction.current(self._handle))
            .to_reader()
        )

    def describe(self, query: str) -> Description:
        """The `parameters` and `columns` of one statement, as schemas. It is not run."""
        return self._sessions().idle().describe(query)

    def sql_stats(self) -> dict[str, Any]:
        """The route and the work of this thread's last query, as `varve sql --stats` has them."""
        return self._sessions().last.stats()

    def finish_maintenance(self, *, cancel: bool = False) -> None:
        """Wait for background maintenance, or cancel it. Raises a failure not yet reported."""
        _native.lake_finish_maintenance(self._handle.get(), cancel)

    def store_counts(self) -> dict[str, int]:
        """The `requests`, `round_trips`, `bytes_read` and `bytes_written` since opening."""
        return _native.lake_counts(self._handle.get())

    def _sql_has_begun(self) -> bool:
        sessions: Sessions | None = getattr(self._thread, "sessions", None)
        return bool(sessions and sessions.lake is self._handle.get() and sessions.in_transaction())

    def _for_change(self, call: str) -> object:
        if _transaction.current(self._handle) is not None or self._sql_has_begun():
            instead = "; SQL's COPY loads files in one" if call == "import_files" else ""
            raise UnsupportedError(
                f"{call}() cannot be part of a transaction, which only reads and changes rows, "
                f"by the calls of a Table or by SQL{instead}"
            )
        return self._handle.get()

    def _sessions(self) -> "Sessions":
        handle = self._handle.get()
        sessions: Sessions | None = getattr(self._thread, "sessions", None)
        if sessions is None:
            from varve import _sql  # Only now, because it loads DuckDB.

            sessions = self._thread.sessions = _sql.Sessions(handle)
        elif sessions.lake is not handle:
            sessions = self._thread.sessions = sessions.after_fork(handle)
        return sessions

    def _opener(self) -> Callable[[], "Lake"]:
        """What opens this lake in another process. It holds the credentials."""
        return partial(_reopen, self.location, self._options, self._now)

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self.location, _secrets.without_secrets(self._options), self._now)

    def __copy__(self) -> "Lake":
        return self._opener()()

    def __deepcopy__(self, memo: object) -> "Lake":
        return self._opener()()

    def __repr__(self) -> str:
        return f"<varve.Lake {self.location}>"

    def _repr_html_(self) -> str:
        return _display.html_table(self.location, ["table"], [[name] for name in self.tables()])


# What this pickler writes goes only to the program's own workers.
ForkingPickler.register(Lake, lambda lake: (lake._opener(), ()))
