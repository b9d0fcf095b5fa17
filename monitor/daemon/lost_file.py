"""Handles the loss of the SQLite file: saves a copy if possible, and notifies the user."""

import threading

import structlog

from monitor.config.settings import Settings
from monitor.notify.errors import DeliveryError
from monitor.notify.notice import Notice
from monitor.notify.routing import route_notice
from monitor.store.db.database import Database, FileLostError
lazy from monitor.notify.sender import Sender  # Apprise is slow to import

log = structlog.get_logger()
_TITLE = "Problem: the database file is lost"


def start_recovery(database: Database, settings: Settings, loss_error: FileLostError) -> None:
    """Start recovery on a thread, because copying a large file can outlast the watchdog timeout."""
    arguments = (database, settings, loss_error)
    threading.Thread(target=_recover_and_notify, args=arguments, name="recovery").start()


def _recover_and_notify(database: Database, settings: Settings, loss_error: FileLostError) -> None:
    copy_path = database.recover_file()
    if copy_path:
        remedy = (
            f"The database was copied to {copy_path}. To restore it, stop the daemon, "
            f"rename that file to {database.file}, and start the daemon."
        )
    else:
        remedy = (
            f"The database could not be copied. Stop the daemon, delete {database.file} with its "
            "-wal and -shm files, put a backup in its place, and start the daemon."
        )
    body = f"{loss_error}. No billed request is sent until the daemon is restarted. {remedy}"
    log.error(body)
    notice = Notice(kind="problem", title=_TITLE, body=body)
    for destination in route_notice(settings, notice):
        _send_notice(notice, destination, settings.notify[destination].url)


def _send_notice(notice: Notice, destination: str, url: str) -> None:
    """Send `notice` to `url` without retries, bypassing the outbox, which was in the lost file."""
    sender = Sender(url)
    for recipient in sender.recipients:
        try:
            sender.send_message(sender.pack_message(notice), recipient)
        except DeliveryError as error:
            log.warning("a notice was not delivered", to=destination, error=str(error))
