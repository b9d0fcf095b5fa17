"""Spend of a watch selection in a time range, by day, watch, client, provider and purpose."""

from dataclasses import dataclass

from monitor.spend.statement import DIMENSIONS, Dimension, SpendTotal
from monitor.text import format_usd
from monitor.times import DAY, TimeRange, get_day_range, to_local_datetime
from monitor.views import charts, time_steps
from monitor.views.charts import Bar, Chart
from monitor.views.view_context import ViewContext
from monitor.views.watch_selections import WatchSelection

_MIN_MIDPOINT_USD = 0.01


@dataclass(frozen=True)
class CostBreakdown:
    total: SpendTotal
    totals_by_dimension: dict[Dimension, dict[str, SpendTotal]]
    chart: Chart

    def rank_by_cost(self, dimension: Dimension) -> list[tuple[str, SpendTotal]]:
        """Return the (name, total) pairs of `dimension`, highest cost first."""
        return sorted(self.totals_by_dimension[dimension].items(), key=lambda item: -item[1].usd)


def build_cost_breakdown(
    context: ViewContext, watch_selection: WatchSelection, time_range: TimeRange
) -> CostBreakdown:
    totals_by_dimension = {}
    with context.database.read() as connection:
        for dimension in DIMENSIONS:
            totals = watch_selection.get_spend_breakdown(
                connection, time_range, [dimension], context.zone
            )
            totals_by_dimension[dimension] = {name: total for (name,), total in totals.items()}
    return CostBreakdown(
        total=sum(totals_by_dimension["day"].values(), SpendTotal()),
        totals_by_dimension=totals_by_dimension,
        chart=_build_chart(context, time_range, totals_by_dimension["day"]),
    )


def _build_chart(
    context: ViewContext, time_range: TimeRange, totals_by_day: dict[str, SpendTotal]
) -> Chart:
    zone = context.zone
    whole_days = TimeRange(
        get_day_range(time_range.start, zone).start, get_day_range(time_range.end - 1, zone).end
    )
    step = max(DAY, time_steps.choose_step(whole_days, charts.MAX_BAR_COUNT))
    bars = []
    for bar_range in time_steps.split_range(whole_days, step, zone):
        first_day = str(to_local_datetime(bar_range.start, zone).date())
        last_day = str(to_local_datetime(bar_range.end - 1, zone).date())
        total = sum(
            (day_total for day, day_total in totals_by_day.items() if first_day <= day <= last_day),
            SpendTotal(),
        )
        data_usd = total.confirmed_usd + total.unconfirmed_usd
        segments = {"data": data_usd, "model": total.model_usd}
        bars.append(Bar(time_range=bar_range, segments=segments, value_label=format_usd(total.usd)))
    return charts.build_chart(
        bars, step, zone, format_y_label=_format_axis_label, min_midpoint=_MIN_MIDPOINT_USD
    )


def _format_axis_label(usd: float) -> str:
    return f"${usd:,.2f}".removesuffix(".00")
