from streamgenre import Estimate
from streamgenre.analysis.alarms import Alarms
from streamgenre.audio.conditioner import Levels
from streamgenre.config.settings import AlarmSettings


def second(*channels, state="music", genre="pop", clipped=0.0):
    channels = channels or (-20, -20)
    return Levels(max(channels), channels, False, clipped, 0), Estimate(0, state, genre, 1, {}, 0)


GOOD, DEAD = second(), second(-56, -70, state="noise", genre="none")


def changes(seconds, allowed=None, alarms=None):
    alarms = alarms or Alarms(AlarmSettings())
    numbered = enumerate(seconds, 1)
    return [(n, x.kind, x.active) for n, own in numbered for x in alarms.update(*own, allowed)]


def test_dead_air_needs_ten_unbroken_seconds_and_a_click_does_not_clear_it():
    assert changes(([DEAD] * 9 + [GOOD]) * 20) == []
    seconds = [DEAD] * 70 + [GOOD] + [DEAD] * 5 + [GOOD] * 3
    assert changes(seconds) == [(10, "dead_air", True), (79, "dead_air", False)]


def test_no_programme_outlasts_a_second_of_doubt():
    hiss = second(state="noise", genre="none")
    assert changes([hiss] * 30 + [GOOD] + [hiss] * 30) == [(61, "no_programme", True)]


def test_only_a_pair_can_have_a_dead_channel():
    assert changes([second(-20, -90)] * 20) == [(15, "channel_dead", True)]
    assert (
        changes([second(-20, -45)] * 20 + [second(-50, -60)] * 20 + [second(-20, -20, -90)] * 20)
        == []
    )


def test_a_loud_master_is_not_clipping():
    assert changes([second(clipped=0.005)] * 60) == []


def test_talk_and_unknown_music_neither_raise_nor_clear_off_format():
    metal, talk = second(genre="metal"), second(state="speech", genre="none")
    pause = [talk] * 100 + [second(genre="unknown")] * 100
    seconds = pause + [metal] * 120 + pause + [GOOD] * 15
    assert changes(seconds, {"pop"}) == [(320, "off_format", True), (535, "off_format", False)]
    assert changes(seconds, None) == []


def test_a_lost_source_is_not_dead_air():
    alarms = Alarms(AlarmSettings())
    changes([DEAD] * 10, alarms=alarms)
    assert [x[:2] for x in alarms.lose_source("gone")] == [
        ("dead_air", False),
        ("source_lost", True),
    ]
    assert alarms.lose_source("still gone") == []
    assert changes([DEAD] * 9, alarms=alarms) == [(3, "source_lost", False)]
