"""Shares compiled SQL between the engines of all tests, which would each compile it again."""

from sqlalchemy.util import LRUCache


class SharedStatementCache(LRUCache):
    """SQLAlchemy's keys start with the engine's dialect object. These start with its name."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((key[0].name, *key[1:]), value)
