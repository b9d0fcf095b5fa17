# Each rule takes the maximum or the sum over replicas, so that a failover neither raises nor clears
# an alert.
groups:
  - name: tweetwatch
    rules:
      - alert: TweetwatchDown
        expr: absent(tweetwatch_active == 1)
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No tweetwatch daemon is working. Check its service and its database.

      - alert: TweetwatchStalled
        expr: tweetwatch_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: tweetwatch is stuck or has lost its database. /healthz says which.

      - alert: TweetwatchFallingBehind
        expr: |
          max by (watch) (tweetwatch_cursor_age_seconds)
            > 3 * max by (watch) (tweetwatch_poll_interval_seconds)
              + scalar(max(tweetwatch_lag_allowance_seconds))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.watch }} is not being read on time. See `tweetwatch status`."

      - alert: TweetwatchBudgetNearlySpent
        expr: |
          max by (scope) (tweetwatch_budget_remaining_dollars{period="month"})
            < 0.05 * max by (scope) (tweetwatch_budget_dollars{period="month"})
          or
          max by (scope) (tweetwatch_budget_remaining_dollars{period="day"})
            < 0.02 * max by (scope) (tweetwatch_budget_dollars{period="day"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The budget of {{ $labels.scope }} is nearly spent."

      - alert: TweetwatchBudgetForecastExceeded
        expr: >-
          max(tweetwatch_projected_month_dollars)
          > max(tweetwatch_budget_dollars{scope="daemon", period="month"})
        for: 6h
        labels: { severity: info }
        annotations:
          summary: >-
            The config asks for more than this month's budget, so polling is slowed.
            See `tweetwatch forecast`.

      - alert: TweetwatchLowBalance
        expr: >-
          max(tweetwatch_balance_dollars) < 3 / 30 * min(
            tweetwatch_projected_month_dollars
            or tweetwatch_budget_dollars{scope="daemon", period="month"}
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The provider's balance lasts less than three days.

      - alert: TweetwatchOnFallback
        expr: max by (provider) (tweetwatch_provider_active{role="fallback"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            tweetwatch is using its fallback, {{ $labels.provider }}. See `tweetwatch status`.

      - alert: TweetwatchSpike
        expr: max by (watch) (max_over_time(tweetwatch_spiking[1m])) == 1
        labels: { severity: warning }
        annotations:
          summary: "Posts on {{ $labels.watch }} are spiking."

      - alert: TweetwatchModelFailing
        expr: |
          sum(increase(tweetwatch_model_runs_total{outcome="failed"}[2h])) > 1
            unless sum(increase(tweetwatch_model_runs_total{outcome="ok"}[2h])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Every summary is failing. See `tweetwatch doctor`.

      - alert: TweetwatchDeliveriesFailing
        expr: max by (destination) (tweetwatch_destination_failing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Notices to {{ $labels.destination }} are not getting through.
            See `tweetwatch notify-test`.

      - alert: TweetwatchReloadFailed
        expr: tweetwatch_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The config on disk was rejected, and would stop the next start. See `tweetwatch check`.
