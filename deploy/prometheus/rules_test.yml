# Run with: promtool test rules rules_test.yml
rule_files: [rules.yml]

tests:
  - name: a standby's takeover is no alert, and the loss of both is
    interval: 1m
    input_series:
      - { series: 'tweetwatch_active{instance="a"}', values: 1x5 stale }
      - { series: 'tweetwatch_active{instance="b"}', values: 0x6 1x13 stale }
    alert_rule_test:
      - { alertname: TweetwatchDown, eval_time: 15m }
      - alertname: TweetwatchDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No tweetwatch daemon is working. Check its service and its database.

  - name: a daemon that stays unhealthy
    interval: 1m
    input_series:
      - { series: 'tweetwatch_healthy', values: 1x5 0x20 }
    alert_rule_test:
      - { alertname: TweetwatchStalled, eval_time: 8m }
      - alertname: TweetwatchStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: tweetwatch is stuck or has lost its database. /healthz says which.

  - name: a cursor that stops
    interval: 1m
    input_series:
      - { series: 'tweetwatch_cursor_age_seconds{watch="acme"}', values: 100x20 100+60x30 }
      - { series: 'tweetwatch_poll_interval_seconds{watch="acme"}', values: 60x60 }
      - { series: 'tweetwatch_lag_allowance_seconds', values: 60x60 }
    alert_rule_test:
      - { alertname: TweetwatchFallingBehind, eval_time: 20m }
      - alertname: TweetwatchFallingBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, watch: acme }
            exp_annotations:
              summary: acme is not being read on time. See `tweetwatch status`.

  - name: a month's budget runs low
    interval: 1m
    input_series:
      - series: 'tweetwatch_budget_remaining_dollars{scope="daemon", period="month"}'
        values: 5x10 1x20
      - { series: 'tweetwatch_budget_dollars{scope="daemon", period="month"}', values: 25x30 }
    alert_rule_test:
      - { alertname: TweetwatchBudgetNearlySpent, eval_time: 10m }
      - alertname: TweetwatchBudgetNearlySpent
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, scope: daemon }
            exp_annotations:
              summary: The budget of daemon is nearly spent.

  - name: a projection that stays over the budget
    interval: 1m
    input_series:
      - { series: 'tweetwatch_projected_month_dollars', values: 40x500 }
      - { series: 'tweetwatch_budget_dollars{scope="daemon", period="month"}', values: 25x500 }
    alert_rule_test:
      - { alertname: TweetwatchBudgetForecastExceeded, eval_time: 1h }
      - alertname: TweetwatchBudgetForecastExceeded
        eval_time: 7h
        exp_alerts:
          - exp_labels: { severity: info }
            exp_annotations:
              summary: >-
                The config asks for more than this month's budget, so polling is slowed. See
                `tweetwatch forecast`.

  - name: a balance for under three days
    interval: 1m
    input_series:
      - { series: 'tweetwatch_balance_dollars', values: 5x20 1x40 }
      - { series: 'tweetwatch_projected_month_dollars', values: 20x60 }
      - { series: 'tweetwatch_budget_dollars{scope="daemon", period="month"}', values: 25x60 }
    alert_rule_test:
      - { alertname: TweetwatchLowBalance, eval_time: 20m }
      - alertname: TweetwatchLowBalance
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The provider's balance lasts less than three days.

  - name: a spike
    interval: 1m
    input_series:
      - { series: 'tweetwatch_spiking{watch="acme"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: TweetwatchSpike, eval_time: 4m }
      - alertname: TweetwatchSpike
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, watch: acme }
            exp_annotations:
              summary: Posts on acme are spiking.

  - name: failures with no success
    interval: 1m
    input_series:
      - { series: 'tweetwatch_model_runs_total{outcome="failed"}', values: 0x20 1+1x40 }
      - { series: 'tweetwatch_model_runs_total{outcome="ok"}', values: 3x60 }
    alert_rule_test:
      - { alertname: TweetwatchModelFailing, eval_time: 20m }
      - alertname: TweetwatchModelFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Every summary is failing. See `tweetwatch doctor`.

  - name: a destination that keeps failing, and one that only has a backlog
    interval: 1m
    input_series:
      - { series: 'tweetwatch_destination_failing{destination="ops"}', values: 1x3 0x5 1x30 }
      - { series: 'tweetwatch_destination_failing{destination="busy"}', values: 0x40 }
      - { series: 'tweetwatch_deliveries_waiting{destination="busy"}', values: 9x40 }
    alert_rule_test:
      - { alertname: TweetwatchDeliveriesFailing, eval_time: 16m }
      - alertname: TweetwatchDeliveriesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, destination: ops }
            exp_annotations:
              summary: Notices to ops are not getting through. See `tweetwatch notify-test`.

  - name: a short failover is no alert, and a long one is until the primary returns
    interval: 1m
    input_series:
      - series: 'tweetwatch_provider_active{provider="xquik", role="primary"}'
        values: 1x4 0x4 1x4 0x19 1x10
      - series: 'tweetwatch_provider_active{provider="socialdata", role="fallback"}'
        values: 0x4 1x4 0x4 1x19 0x10
    alert_rule_test:
      - { alertname: TweetwatchOnFallback, eval_time: 9m }
      - alertname: TweetwatchOnFallback
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, provider: socialdata }
            exp_annotations:
              summary: tweetwatch is using its fallback, socialdata. See `tweetwatch status`.
      - { alertname: TweetwatchOnFallback, eval_time: 40m }

  - name: a rejected config
    interval: 1m
    input_series:
      - { series: 'tweetwatch_config_last_reload_successful', values: 1x5 0x20 }
    alert_rule_test:
      - { alertname: TweetwatchReloadFailed, eval_time: 5m }
      - alertname: TweetwatchReloadFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: >-
                The config on disk was rejected, and would stop the next start. See `tweetwatch
                check`.
