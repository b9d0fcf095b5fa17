"""Confirmation checks of `rename --merge`."""

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import InputError
from tests.support.edge_case_data import EdgeCaseDataset


def test_merge_into_unknown_watch_or_other_client_requires_confirmation(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()

    def run_rename(*arguments):
        command = ["rename", "globex", *arguments, "--merge", "-c", str(dataset.config_path)]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    with pytest.raises(InputError, match="did you mean 'acme'"):
        run_rename("acmee")
    with pytest.raises(InputError, match="acme belongs to the client first, and globex does not"):
        run_rename("acme")
    assert "Merged globex into acme" in run_rename("acme", "--yes")
