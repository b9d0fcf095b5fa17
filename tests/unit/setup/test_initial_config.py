"""The interval that `init` chooses."""

import pytest

from monitor.config.keys import Keys
from monitor.setup.initial_config import InitialConfig
from monitor.store.ingest.sources import create_initial_sources
from monitor.times import HOUR, MINUTE
from testbed.workloads import START


@pytest.mark.parametrize(("provider", "expected"), [("xquik", MINUTE), ("twitterapi", HOUR)])
def test_unaffordable_watch_is_slowed_only_where_empty_polls_are_billed(
    tmp_path, provider, expected
):
    keys = Keys(tmp_path, {})
    config = InitialConfig(
        name="acme",
        watch_settings={"query": "acme"},
        provider=provider,
        monthly_usd=25,
        timezone="UTC",
        has_destination=False,
    )
    (source,) = create_initial_sources(config.build_settings(keys), START)
    fitted = config.fit_to_volume(keys, [source.to_steady_rate(2, START)], START)
    assert fitted.interval == expected
