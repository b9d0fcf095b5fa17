"""Column constructors for the table definitions."""

from typing import Any

from sqlalchemy import BigInteger, Column, Integer, MetaData

metadata = MetaData()

# SQLite's INTEGER has 64 bits, and as a primary key it is the row ID.
Int = BigInteger().with_variant(Integer, "sqlite")


def define_column(name: str, column_type: Any = Int, *, default: object = None) -> Column[Any]:
    return Column(name, column_type, nullable=False, default=default)


def define_key(name: str, column_type: Any = Int) -> Column[Any]:
    return Column(name, column_type, primary_key=True, autoincrement=False)


def define_serial_id() -> Column[Any]:
    return Column("id", Int, primary_key=True)
