import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from testbed.programs import find_free_port

PASSWORD = "made%25up-password"


class Postgres:
    """A temporary server on loopback."""

    def __init__(self, bin_directory):
        self._bin_directory = bin_directory
        self._directory = Path(tempfile.mkdtemp())
        self._port = find_free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._counter = itertools.count()
        self._database_names = []

    def __enter__(self):
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run_program(
            "initdb",
            "--username=test",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        options = (
            f"-p {self._port} -h 127.0.0.1 -k {self._directory} -c fsync=off -c max_connections=300"
        )
        self._run_program(
            "pg_ctl", "start", "--wait", "--log", self._directory / "log", "--options", options
        )

    def stop(self):
        self._run_program("pg_ctl", "stop", "--wait", "--mode=fast")

    def create_database(self, template_url=None):
        """Return a new database's URL. The database at `template_url` must have no connections."""
        name = f"test{next(self._counter)}"
        template = template_url.rpartition("/")[2] if template_url else "template1"
        self._execute_sql(f"CREATE DATABASE {name} TEMPLATE {template}")
        self._database_names.append(name)
        return self._build_url(name)

    @contextmanager
    def drop_new_databases_on_exit(self):
        """Drop new databases promptly: files flushed to disk take 20 times as long to delete."""
        initial_count = len(self._database_names)
        yield self
        while len(self._database_names) > initial_count:
            self._execute_sql(f"DROP DATABASE {self._database_names.pop()} WITH (FORCE)")

    def _build_url(self, name):
        return f"postgres://test:{PASSWORD}@127.0.0.1:{self._port}/{name}"

    def _execute_sql(self, statement):
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, "-D", self._directory / "data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
