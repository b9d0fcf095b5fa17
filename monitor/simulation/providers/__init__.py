"""A fake of each provider. To add one, write its module and list its class here."""

from monitor.simulation.providers.base import FakeProvider
from monitor.simulation.providers.socialdata import FakeSocialData
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.simulation.providers.x import FakeXApi
from monitor.simulation.providers.xquik import FakeXquik

FAKE_PROVIDERS: dict[str, type[FakeProvider]] = {
    fake.name: fake for fake in (FakeXquik, FakeSocialData, FakeTwitterApi, FakeXApi)
}
