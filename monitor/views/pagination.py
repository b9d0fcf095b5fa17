"""Numbered pages of a list that is held in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_NEIGHBOUR_COUNT = 1  # linked pages on each side of the current one


@dataclass(frozen=True)
class NumberedPage[T]:
    items: Sequence[T]
    number: int  # starts at 1
    page_count: int
    total_item_count: int

    def list_link_numbers(self) -> list[int | None]:
        """Return the first, last and neighbouring page numbers, with None for an omitted range."""
        link_numbers: list[int | None] = []
        for number in range(1, self.page_count + 1):
            if number in (1, self.page_count) or abs(number - self.number) <= _NEIGHBOUR_COUNT:
                link_numbers.append(number)
            elif link_numbers[-1] is not None:
                link_numbers.append(None)
        return link_numbers


def paginate_items[T](items: Sequence[T], number: int, page_size: int) -> NumberedPage[T]:
    """Return page `number` of `items`, or the last page if there are fewer."""
    page_count = max(1, math.ceil(len(items) / page_size))
    number = min(number, page_count)
    return NumberedPage(
        items=items[(number - 1) * page_size : number * page_size],
        number=number,
        page_count=page_count,
        total_item_count=len(items),
    )
