"""Small SQLite files in the cache. They only save time, so work goes on without them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from tfbach.files import cache_folder

FAULTS = (OSError, sqlite3.Error)


@contextmanager
def cache_table(file: str, table: str) -> Iterator[sqlite3.Connection]:
    """Opens a file in a transaction, and creates a table, as in `sizes (file TEXT, size INT)`."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / file)) as database, database:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        database.execute("BEGIN")
        yield database
