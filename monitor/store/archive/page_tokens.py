"""Page tokens: a position in one sort order, encoded as an opaque string."""

import struct
from typing import Any, NamedTuple

from monitor.errors import InputError


class TokenFormat(NamedTuple):
    prefix: str  # identifies the sort order, so that a token of another order is rejected
    field_codes: str  # the `struct` code of each value; no value is negative

    def encode(self, *values: float) -> str:
        return self.prefix + struct.pack(f">{self.field_codes}", *values).hex()

    def decode(self, token: str) -> tuple[Any, ...]:
        """Return the values in `token`. Raise `InputError` unless `encode` could have built it."""
        try:
            data = bytes.fromhex(token.removeprefix(self.prefix))
            values = struct.unpack(f">{self.field_codes}", data)
            is_valid = self.encode(*values) == token and all(0 <= value < 2**63 for value in values)
        except ValueError, struct.error:
            is_valid = False
        if not is_valid:
            raise InputError("after: this is not the `next` of an earlier page in the same order")
        return values
