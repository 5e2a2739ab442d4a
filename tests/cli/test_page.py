import json
import shutil

import pytest

from sandbox import objects
from tests.support.browser import browser_tab
from tests.support.commands import ON_EXAMPLES, podrank, saved
from tests.support.ranks import TIER

NAMES = "[...document.querySelectorAll('#workloads tbody b')].map(each => each.textContent)"
CHART = (
    "[...document.querySelector('.chart:not([hidden]) tbody').rows].map(row => row.innerText.split(/\\s+/))"
)


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with browser_tab(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def show(tab, tmp_path):
    """Each page is also checked for errors, and for requests to anything but itself."""
    page = tmp_path / "page.html"

    def show(*flags):
        assert podrank("preview", *flags, "--html", page).exit_code == 0
        tab.open(page)

    yield show
    requested = {each["url"] for each in tab.heard("Network.requestWillBeSent", "request")}
    assert requested - {"data:,"} == {page.as_uri()}
    assert tab.heard("Runtime.exceptionThrown", "exceptionDetails") == []
    assert tab.heard("Log.entryAdded", "entry") == []


def choose(tab, control, value):
    tab.run(f"""{{
        const control = document.getElementById("{control}");
        control.value = {json.dumps(value)};
        for (const name of ["input", "change"]) control.dispatchEvent(new Event(name));
    }}""")


def test_the_table_filters_by_text_and_by_effect(tab, show):
    show(*ON_EXAMPLES, "--opt-in", "analytics")
    assert len(tab.run(NAMES)) == 9
    choose(tab, "search", "Legacy billing-1")
    assert tab.run(NAMES) == ["statefulset/billing"]
    choose(tab, "search", "")
    choose(tab, "effect", "NewPreemptor")
    assert tab.run(NAMES) == ["statefulset/queries"]


def test_the_chart_moves_requests_to_their_new_priority(tab, show):
    show(*ON_EXAMPLES, "--opt-in", "analytics")
    rows = [list(filter(None, row)) for row in tab.run(CHART)]
    assert (rows[0], rows[-1]) == (["9500", "4", "5"], ["0", "3", "2"])
    choose(tab, "resource", "memory")
    assert list(filter(None, tab.run(CHART)[-1])) == ["0", "6", "GiB", "4", "GiB"]


def test_a_long_table_comes_in_batches_and_many_priorities_share_bars(tab, show, tmp_path):
    pods = [objects.pod(f"p{n}", "shop", cpu=1) for n in range(250)]
    others = [objects.pod(f"q{n}", "legacy", cpu=1, priority=n) for n in range(50)]
    show("--snapshot", saved(tmp_path / "s", objects.namespace("shop"), *pods, *others))
    assert len(tab.run(NAMES)) == 200
    tab.run("document.getElementById('more').click()")
    assert len(tab.run(NAMES)) == 250 + 49  # all the others but the one at 0 fall behind
    assert len(tab.run(CHART)) <= 20


def test_names_and_labels_stay_text(tab, show, tmp_path):
    markup = "</script><img src=x onerror=alert(1)>{{7*7}}"
    pod = objects.pod(markup, "shop", labels={TIER: markup}, requests={markup: "1"})
    show(
        "--snapshot",
        saved(
            tmp_path / "<b>", objects.namespace("shop"), pod, objects.pod("a", "shop", priority_class=markup)
        ),
    )
    assert tab.run(NAMES) == [f"pod/{markup}"]
    assert f"PriorityClass {markup}" in tab.run("document.body.innerText")
    assert tab.run("document.querySelectorAll('img, header b').length") == 0
