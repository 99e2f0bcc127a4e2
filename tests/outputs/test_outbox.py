from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from streamgenre.outputs.outbox import MAX_PENDING, Message, Notice, Outbox, compose

NOON = 1_800_014_400  # 2027-01-15 12:00 UTC
DEAD = Notice("studio", "dead_air", "under -55 dBFS for 10 s", NOON)
BERLIN = ZoneInfo("Europe/Berlin")


def ended(notice, seconds=1):
    return notice._replace(message="back to normal", ended_at=notice.raised_at + seconds)


def deliver(outbox, until):
    """Send all that falls due, and list when it went, with its heading and its sources."""
    found = []
    while (now := outbox.due_at) is not None and now <= until:
        message = outbox.next_message()
        outbox.sent(message, now)
        found.append((now, message.heading, [x.source for x in message.notices]))
    return found


def test_alarms_are_grouped_repeated_and_cleared():
    outbox, other = Outbox(repeat_seconds=100), DEAD._replace(source="stream")
    outbox.add(DEAD, 0)
    outbox.add(other, 1.5)
    both = ["studio", "stream"]
    assert deliver(outbox, 250) == [
        (2, "Alarm", both),
        (102, "Still in alarm", both),
        (202, "Still in alarm", both),
    ]
    outbox.add(ended(DEAD), 250)
    assert deliver(outbox, 310) == [
        (252, "Cleared", ["studio"]),
        (302, "Still in alarm", ["stream"]),
    ]
    outbox.keep_only({"studio"})
    assert outbox.due_at is None


def test_an_alarm_that_was_only_abandoned_is_never_called_cleared():
    outbox, other = Outbox(repeat_seconds=0), DEAD._replace(source="stream")
    for notice in (DEAD, other, ended(DEAD), ended(other)._replace(abandoned=True)):
        outbox.add(notice, 0)
    assert deliver(outbox, 9)[1:] == [
        (2, "Cleared", ["studio"]),
        (2, "No longer monitored", ["stream"]),
    ]


def test_repeats_can_be_switched_off():
    outbox = Outbox(repeat_seconds=0)
    outbox.add(DEAD, 0)
    assert len(deliver(outbox, 1e9)) == 1


def test_retries_slow_down_but_news_is_tried_soon():
    outbox, tried = Outbox(repeat_seconds=100), []
    outbox.add(DEAD, 0)
    for _ in range(8):
        tried.append(outbox.due_at)
        outbox.failed(tried[-1])
    assert tried == [2, 3, 5, 9, 17, 33, 63, 93]
    outbox.add(ended(DEAD), 100)
    assert deliver(outbox, 1e9) == [(102, "Alarm", ["studio"]), (102, "Cleared", ["studio"])]
    outbox.add(DEAD, 200)
    outbox.failed(202)
    assert outbox.due_at == 203


def test_a_reminder_that_fails_is_not_tried_again_at_once():
    outbox = Outbox(repeat_seconds=100)
    outbox.add(DEAD, 0)
    deliver(outbox, 2)
    outbox.failed(102)
    assert deliver(outbox, 200) == [(103, "Still in alarm", ["studio"])]


def test_a_target_that_stays_down_takes_bounded_memory():
    outbox = Outbox(repeat_seconds=100)
    for _ in range(MAX_PENDING):
        outbox.add(DEAD, 0)
        outbox.add(ended(DEAD), 0)
    assert (len(outbox.pending), outbox.dropped) == (MAX_PENDING, MAX_PENDING)


@given(st.lists(st.sampled_from(["a", "b", "a", "start", "sent", "failed"]), max_size=40))
def test_each_change_is_told_once_and_the_last_word_is_true(steps):
    outbox, standing, changes, told, sending = Outbox(repeat_seconds=0), {}, [], [], None
    for now, step in enumerate([*steps, *["sent", "start"] * 5]):
        if step == "start":
            sending = sending or (outbox.next_message() if outbox.pending else None)
        elif step == "failed":
            sending = None
            outbox.failed(now)
        elif step == "sent":
            if sending:
                outbox.sent(sending, now)
                told += sending.notices
            sending = None
        else:
            if step in standing:
                changes.append(ended(standing.pop(step)))
            else:
                changes.append(standing.setdefault(step, Notice(step, "dead_air", "", now)))
            outbox.add(changes[-1], now)
    assert len(told) == len(changes)
    assert set(told) == set(changes)
    last_word = {x.source: x.ended_at is None for x in told}
    assert {source for source, raised in last_word.items() if raised} == standing.keys()


def test_messages_name_the_source_the_fault_the_local_time_and_the_duration():
    def text(*message):
        return compose(Message(*message), "north", BERLIN, NOON + 4_000, 2_000)

    assert text("Alarm", [DEAD], []) == (
        "Alarm: dead air on studio",
        "studio: dead_air raised at 2027-01-15 13:00:00 CET (under -55 dBFS for 10 s).\n"
        "Sent by streamgenre on north.",
    )
    assert "for 1 h 6 min, since 2027-01-15 13:00:00" in text("Still in alarm", [DEAD], [])[1]
    title, body = text("Cleared", [ended(DEAD, 125)], [DEAD._replace(kind="source_lost")])
    assert title == "Cleared: dead air on studio (still in alarm: source lost on studio)"
    assert "cleared at 2027-01-15 13:02:05 CET, after 2 min 5 s" in body


@given(st.integers(1, 400), st.integers(140, 4_000))
def test_a_message_fits_its_service_and_counts_what_it_leaves_out(count, limit):
    notices = [DEAD._replace(source=f"s{number}") for number in range(count)]
    title, body = compose(Message("Alarm", notices, []), "north", BERLIN, NOON, limit)
    assert len(title) + 2 + len(body) <= limit
    listed = body.count("dead_air")
    assert listed == count or body.endswith(f"And {count - listed} more.")


def test_a_server_cannot_add_lines_or_call_on_a_chat_room():
    notice = Notice("@here", "source_lost", "503 @everyone\r\nstudio: cleared, a@b.org", NOON)
    title, body = compose(Message("Alarm", [notice], []), "north", BERLIN, NOON, 2_000)
    assert "@here" not in title + body
    assert "@everyone" not in body
    assert "a@b.org" in body
    assert len(body.splitlines()) == 2
