"""The reasons for which the daemon reads a past time range, in order of priority."""

from monitor.audit import fallback_check, lag_calibration, rescans, spot_checks
from monitor.collect.gap_scheduling import list_gap_reads
from monitor.collect.read_queue import ReadPolicy

READ_POLICIES = [
    ReadPolicy("gaps", list_gap_reads, interval_seconds=0),
    ReadPolicy(
        "silence checks", spot_checks.list_silence_checks, quota="silence_checks", min_credits=15
    ),
    ReadPolicy("samples", spot_checks.list_sample_checks, quota="samples", min_credits=150),
    ReadPolicy("calibration", lag_calibration.list_lag_samples, quota="samples", min_credits=150),
    ReadPolicy("fallback", fallback_check.list_fallback_samples),
    ReadPolicy("rescans", rescans.list_rescans, thread_count=8, tolerated_failure_count=3),
]
