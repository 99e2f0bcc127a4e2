"""The manual's links lead somewhere, and its reference pages leave nothing out."""

import re

import pytest

from streamgenre.analysis.alarms import ALARM_KINDS
from streamgenre.config import settings
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES[1:] if f"{page.relative_to(ROOT)})" not in readme]


@pytest.mark.parametrize(
    ("table", "page"),
    [
        (settings.Settings, "configuration.md"),
        (settings.SourceSettings, "configuration.md"),
        (settings.FormatRule, "configuration.md"),
        (settings.MqttSettings, "configuration.md"),
        (settings.AlarmSettings, "alarms.md"),
        (settings.ServerSettings, "server.md"),
        (settings.AwsSettings, "aws.md"),
    ],
)
def test_every_setting_is_described(table, page):
    quoted = " ".join(re.findall(r"`([^`]+)`", prose(ROOT / "docs" / page)))
    assert set(table.__struct_fields__) <= set(re.findall(r"\w+", quoted))


def test_every_alarm_has_a_section():
    assert set(ALARM_KINDS) <= anchors(ROOT / "docs/alarms.md")
