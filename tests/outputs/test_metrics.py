import subprocess
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from streamgenre import Estimate
from streamgenre.outputs.metrics import Metrics, Snapshot
from streamgenre.outputs.status import SourceStatus
from tests.support.needs import program


def test_odd_names_and_genres_stay_text_in_labels():
    name, genre = 'Studio "1" \\ {Köln},', 'drum \\"n"\nbass'
    estimate = Estimate(5, "music", genre, 0.75, {genre: 0.75, "pop": 0.25}, -18.5)
    sources = [SourceStatus(name, True, estimate, reopenings=2), SourceStatus("down")]
    model = SimpleNamespace(
        metadata=SimpleNamespace(name="own"), genres=(genre, "pop"), provider="CPU"
    )
    text = Metrics(lambda: Snapshot(sources, model, True, 0, {}, [], None, True, True)).text()
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)
    found = {
        (x.name.removeprefix("streamgenre_"), *(v for _, v in sorted(x.labels.items()))): x.value
        for family in text_string_to_metric_families(text.decode())
        for x in family.samples
        if x.value and "source" in x.labels
    }
    assert found == {
        ("source_up", name): 1,
        ("reopenings_total", name): 2,
        ("state", name, "music"): 1,
        ("state", "down", "unavailable"): 1,
        ("genre", genre, name): 1,
        ("genre", "none", "down"): 1,
        ("level_dbfs", name): -18.5,
        ("genre_probability", genre, name): 0.75,
        ("genre_probability", "pop", name): 0.25,
    }
