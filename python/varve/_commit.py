"""Options for one commit."""

from dataclasses import dataclass

from varve._settings import choice

Packed = tuple[
    int, bool, int, bool, bool, int, int, str | None, bool, str | None, str | None, str | None
]


@dataclass(frozen=True, kw_only=True)
class CommitOptions:
    """The `commit=` argument of calls that commit rows. It does not reach later maintenance."""

    auto_set_features: bool = True
    """False keeps the table's features, and refuses a commit that needs another."""
    timestamp_nanos: int | None = None
    """The commit's time since 1970, instead of the clock's."""
    use_stable_row_ids: bool = False
    """Ask for row ids. Refused on a table that has rows without them, unless migrating."""
    migration_next_row_id: int | None = None
    """Marks the second step of a migration to row ids, none of which will be below this."""
    use_legacy_format: bool | None = None
    """At creation or overwrite: whether to write only the encodings that old readers know."""
    storage_format: str | None = None
    """At creation or overwrite: "legacy" or "compact". It wins over `use_legacy_format`."""
    disable_transaction_file: bool = False
    """Skip the transaction file that snapshots other than plain appends have."""
    bookmark: str | None = None
    """The name of a text that changes with the rows; see `Table.bookmark`. Not at creation."""
    bookmark_from: str | None = None
    """What it must be, or else the commit raises `ConflictError`. `None` is no bookmark."""
    bookmark_to: str | None = None
    """What it becomes, even if no row changes."""


def pack(options: CommitOptions | None) -> Packed:
    """The fields of `varve_commit_options`, in order."""
    options = options or CommitOptions()
    return (
        choice(options.auto_set_features),
        options.timestamp_nanos is not None,
        options.timestamp_nanos or 0,
        options.use_stable_row_ids,
        options.migration_next_row_id is not None,
        options.migration_next_row_id or 0,
        choice(options.use_legacy_format),
        options.storage_format,
        options.disable_transaction_file,
        options.bookmark,
        options.bookmark_from,
        options.bookmark_to,
    )
