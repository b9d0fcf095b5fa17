"""The SDK's token prices, used for estimates, reservations and caps but not for settlement."""

import math
import re
from typing import NamedTuple

MAX_OUTPUT_TOKENS = 4000


class TokenPrice(NamedTuple):
    """USD per million tokens, which equals micros per token."""

    input: float
    output: float

    def get_request_cost(self, input_tokens: float, output_tokens: int = MAX_OUTPUT_TOKENS) -> int:
        return math.ceil(self.input * input_tokens + self.output * output_tokens)


# The first key that is a substring of the model id determines the price.
_PRICES_BY_FAMILY = {
    "haiku-5": TokenPrice(input=0.1, output=0.5),
    "haiku": TokenPrice(input=1, output=5),
    "sonnet-5": TokenPrice(input=2, output=10),
    "sonnet": TokenPrice(input=3, output=15),
    "opus-5-5": TokenPrice(input=4, output=20),
    "opus-5-6": TokenPrice(input=4, output=20),
    "opus": TokenPrice(input=5, output=25),
    "fable-5-2": TokenPrice(input=8, output=40),
    "mythos-5-2": TokenPrice(input=8, output=40),
    "fable": TokenPrice(input=10, output=50),
    "mythos": TokenPrice(input=10, output=50),
}
_LEGACY_OPUS_PRICE = TokenPrice(input=15, output=75)  # list price; some clouds still serve them
_LEGACY_OPUS_ID = re.compile(r"3-opus|opus-4(-[01]\b|-2025|@|$)")
_DEFAULT_PRICE = TokenPrice(input=4, output=20)  # the SDK prices unknown model ids as Opus
_LONG_HAIKU_PROMPT_PRICE = TokenPrice(input=0.5, output=2.5)
_LONG_PROMPT_TOKENS = 100_000


def get_token_price(model: str, input_tokens: float) -> TokenPrice:
    if "haiku-5" in model and input_tokens > _LONG_PROMPT_TOKENS:
        return _LONG_HAIKU_PROMPT_PRICE
    if _LEGACY_OPUS_ID.search(model):
        return _LEGACY_OPUS_PRICE
    prices = (price for family, price in _PRICES_BY_FAMILY.items() if family in model)
    return next(prices, _DEFAULT_PRICE)
