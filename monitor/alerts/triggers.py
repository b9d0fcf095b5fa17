"""The sources of thresholds: a configured rule, or the watch's own history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monitor.alerts.baseline import Baseline, get_training_cutoff, train_baseline
from monitor.alerts.history import HISTORY_SECONDS, CountHistory
from monitor.alerts.thresholds import SPIKE_PARAMETERS, SpikeParameters, Threshold, Thresholds
from monitor.config.fields import CountRule
from monitor.config.watch_alerts import WatchAlert
from monitor.store.pipeline.incident_store import Incident
from monitor.times import TimeRange


@dataclass(frozen=True)
class FixedThresholds:
    rule: CountRule

    def get_thresholds(self, timestamp: int, incidents: Sequence[Incident]) -> Thresholds:
        # `limit` is exclusive, and a count that includes estimates can be fractional.
        threshold = Threshold(limit=self.rule.post_count - 0.5, baseline=0)
        return Thresholds(
            {self.rule.window_seconds: threshold},
            recovery_rate=threshold.limit / self.rule.window_seconds,
        )


class AdaptiveThresholds:
    def __init__(
        self,
        parameters: SpikeParameters,
        since: int,
        load_history: Callable[[TimeRange], CountHistory],
    ) -> None:
        """`since` is the watch's start. `load_history` returns counts that cover a given range."""
        self.parameters = parameters
        self.since = since
        self._load_history = load_history
        self._baselines: dict[int, Baseline] = {}  # by the end of their history

    def invalidate_baselines(self, changed_at: int) -> None:
        """Drop the cached baselines whose training data includes `changed_at`."""
        self._baselines = {
            until: baseline for until, baseline in self._baselines.items() if until <= changed_at
        }

    def get_thresholds(self, timestamp: int, incidents: Sequence[Incident]) -> Thresholds | None:
        until = get_training_cutoff(timestamp, self.since)
        if until is None:
            return None
        if until not in self._baselines:
            history = self._load_history(TimeRange(max(self.since, until - HISTORY_SECONDS), until))
            ranges = [incident.time_range for incident in incidents]
            baseline = train_baseline(history, until, ranges, self.parameters)
            if baseline is None:
                return None
            # Keep the previous baseline: the last minutes are reevaluated for late posts.
            self._baselines = dict(sorted(self._baselines.items())[-1:]) | {until: baseline}
        return self._baselines[until].get_thresholds(timestamp)


def get_trigger(alert: WatchAlert) -> CountRule | SpikeParameters:
    """Return the fixed rule of `alert`, or the parameters for its watch's sensitivity."""
    when = alert.settings.when
    return when if isinstance(when, CountRule) else SPIKE_PARAMETERS[alert.watch.spike.sensitivity]
