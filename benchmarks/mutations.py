"""Injects one bug for each guarantee into a copy of the code, and reports which test fails."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from testbed.programs import ROOT


@dataclass(frozen=True)
class Mutation:
    guarantee: str
    file: str
    original: str
    mutated: str
    test_file: str  # expected to fail


MUTATIONS = [
    Mutation(
        guarantee="complete",
        file="collect/window.py",
        original="WindowMode.NOW, indexed_until, price",
        mutated="WindowMode.NOW, now, price",
        test_file="integration/collect/test_completeness.py",
    ),
    Mutation(
        guarantee="fresh",
        file="collect/window.py",
        original="indexed_until = now - max(lag, age)",
        mutated="indexed_until = now - max(lag, age) - 90",
        test_file="integration/collect/test_completeness.py",
    ),
    Mutation(
        guarantee="audited",
        file="audit/canary_checks.py",
        original="if max_size == target_size:",
        mutated="if True:",
        test_file="integration/audit/test_omission_recovery.py",
    ),
    Mutation(
        guarantee="cheap",
        file="batching/batch_keys.py",
        original='exclusive_term=term if isolate_term else ""',
        mutated="exclusive_term=term",
        test_file="simulation/batching/test_grouping.py",
    ),
    Mutation(
        guarantee="capped",
        file="spend/ledger.py",
        original="if used + amount > cap.limit:",
        mutated="if used > cap.limit:",
        test_file="integration/spend/test_caps.py",
    ),
    Mutation(
        guarantee="quiet",
        file="health/checks.py",
        original="if previous is None or _should_announce_again",
        mutated="if True or _should_announce_again",
        test_file="integration/health/test_problems.py",
    ),
    Mutation(
        guarantee="never silent",
        file="health/provider.py",
        original="now - outage.first_failed_at >= ALERT_DELAY_SECONDS",
        mutated="False",
        test_file="integration/health/test_problems.py",
    ),
]


def find_first_failing_test(mutation):
    with tempfile.TemporaryDirectory() as directory:
        for name in ("alembic", "monitor", "testbed", "tests"):
            shutil.copytree(ROOT / name, Path(directory, name))
        path = Path(directory, "monitor", mutation.file)
        source = path.read_text()
        assert source.count(mutation.original) == 1, f"{mutation} must match its file exactly once"
        path.write_text(source.replace(mutation.original, mutation.mutated))
        pytest = [sys.executable, "-m", "pytest", "-xq", "-k", "not postgresql"]
        command = [*pytest, f"tests/{mutation.test_file}"]
        output = subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout
    failure_lines = [line for line in output.splitlines() if line.startswith("FAILED")]
    return failure_lines[0].split("::")[1].split()[0] if failure_lines else None


def main():
    for mutation in MUTATIONS:
        test_name = find_first_failing_test(mutation)
        print(
            f"{mutation.guarantee}: {f'caught by {test_name}' if test_name else 'NOT CAUGHT'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
