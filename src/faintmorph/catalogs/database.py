"""DuckDB, confined to the data that it is handed."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb


def confined_database(readable: Path | None = None, *, memory_bytes: int | None = None) -> duckdb.DuckDBPyConnection:
    """A database in memory that loads no extension, and can reach no URL and no file but `readable`."""
    import duckdb  # Only text tables and --where need it, so other runs start without it.

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    database.execute("SET enable_progress_bar = false")
    if memory_bytes:
        database.execute("SET memory_limit = ?", [f"{memory_bytes}B"])
    if readable:
        database.execute("SET allowed_paths = ?", [[str(readable)]])
    database.execute("SET enable_external_access = false")
    database.execute("SET lock_configuration = true")
    return database
