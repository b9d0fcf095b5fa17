"""The command line: parses arguments and prints results.

Slow modules are imported with `lazy`, so that `--help` and `check` start quickly. Typer evaluates
the annotations of command functions at startup, so those must not use a lazily imported name.
"""

import sys

# structlog, httpx and Mako each load Pygments if they can, to colour code that is never shown.
# None makes the import fail, which saves the daemon 6 MiB.
sys.modules.setdefault("pygments", None)  # type: ignore[arg-type]
