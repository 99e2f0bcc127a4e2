"""Ledgers with known contents."""

from datetime import datetime

from streamgenre.airtime.ledger import Ledger, ledger_key


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


def fill(folder, segments, name="radio", *, alarms=(), kind="live", retired=True):
    """Unless it is `retired`, the time from the source's last segment until now is an outage."""
    key = ledger_key(name, kind)
    with Ledger(folder, write=True) as ledger, ledger.transaction():
        ledger.register(key, "test", kind, segments[0].start)
        ledger.add({key: segments})
        ledger.put_alarms((key, alarm) for alarm in alarms)
        if retired:
            ledger.retire([key], segments[-1].end)
