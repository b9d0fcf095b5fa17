"""The arguments of each tool. Those of a free tool are the parameters of its API route."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from monitor.providers.base import Ranking
from monitor.web import api
from monitor.web.parameters import IncidentId, PeriodQuery, QueryText

_Limit = Annotated[int, Field(ge=1, le=100, description="Maximum item count.")]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class PostSearch(api.PostListQuery):
    limit: _Limit = 20


class Listing(api.ListQuery):
    limit: _Limit = 10


class Volume(PeriodQuery):
    watch: QueryText


class IncidentLookup(Arguments):
    id: IncidentId = Field(description="Its `id`, or the `incident` that its webhooks carry.")


class LiveSearch(Arguments):
    query: str = Field(description="X search syntax, without time operators")
    since: str = Field("7d", description='Such as "24h" or "2027-01-31 14:00"')
    until: str = "now"
    ranking: Ranking = "Latest"
    pages: int = Field(1, ge=1, le=3)


class Profile(Arguments):
    handle: str
