"""The pages of both boards in a real browser, at the widths of a desktop and a phone."""

import json
import math
import re
from itertools import combinations
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
from scipy import stats

import zsbench

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SECOND = ROOT / "results/leaderboard.html"
VOC = "#score=known+L-MAP&dataset=voc2007&protocol=ifs"
ODD = "</script><img src=x onerror='window.hit=1'> $(id) & {{ 1 }}"


@pytest.fixture(scope="module")
def open_board(tmp_path_factory):
    path = tmp_path_factory.mktemp("my board") / "board.html"
    zsbench.leaderboard("open-suite", html=path)
    return path


def lines(table):
    """The texts of a table's cells, by the method's name without its signs."""
    found = table.locator("tbody tr").evaluate_all(
        """rows => rows.map(({cells: [name, ...others]}) =>
            [(name.querySelector("span + span") ?? name), ...others].map(own => own.textContent))"""
    )
    return {name.rstrip(" *†‡"): cells for name, *cells in found}


def choose(page, **values):
    for menu, value in values.items():
        page.select_option(f"[name={menu}]", value)


def test_it_opens_with_its_terms_trials_and_how_to_join(open_page, open_board):
    for path, trials in [(open_board, "3 trials"), (SECOND, "3–10 trials")]:
        page = open_page(path, "#kind=sound")
        top = page.locator("header").inner_text()
        assert all(words in top for words in ("multi-label zero-shot", trials, "To join"))
        terms = " ".join(page.locator("dt").all_inner_texts())
        assert all(term in terms for term in ("L-MAP", "GZSL", "IFS", "LFS"))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        links = page.locator("header a").evaluate_all("links => links.map(own => own.href)")
        files = {Path(url2pathname(urlsplit(link).path)) for link in links}
        assert ROOT / "docs/leaderboard.md" in files
        assert all(file.is_file() for file in files)
        assert (ROOT / "CONTRIBUTING.md" in files) == (path == open_board)
        assert path.stat().st_size < 700_000


def test_rows_show_their_intervals_against_the_leader_and_tie_by_them(open_page):
    page = open_page(SECOND, VOC)
    assert page.locator("h2").all_inner_texts() == [
        "voc2007, ifs:unseen=10,train=labelled: known L-MAP"
    ]
    file = json.loads((ROOT / "results/board/voc.json").read_bytes())
    names = {own["spec"]: own["name"] for own in file["study"]["methods"]}
    values = {
        names[row["method"]]: 100 * np.array(row["values"])
        for row in file["rows"]
        if (row["protocol"][:3], row["scenario"], row["metric"]) == ("ifs", "known", "l-map")
    }
    shown = lines(page.locator("table"))
    assert shown.keys() == values.keys()
    leader = max(values, key=lambda name: values[name].mean())
    top, _, against, _ = shown.pop(leader)
    assert against == "leader "
    for name, (places, score, against, _) in shown.items():
        interval = stats.ttest_rel(values[name], values[leader]).confidence_interval()
        _, low, high = map(float, against.replace("−", "-").replace(" to ", " ").split())
        assert (low, high) == pytest.approx(interval, abs=0.051)
        assert (places == top) == (interval.high > 0) == (high > 0)
        assert score.startswith(f"{values[name].mean():.1f} ± ")
    tied = sum(places == top for places, *_ in shown.values())
    assert 0 < tied < len(shown)
    assert top == f"1–{tied + 1}"

    key, table = (page.locator(own).bounding_box() for own in (".key", "table"))
    assert -key["height"] - 20 < key["y"] - table["y"] < 20
    assert "† Floor" in page.locator(".key").inner_text()


def test_mean_ranks_agree_with_the_tables_below_or_say_why_not(open_page, open_board):
    for path, choice, agree in [(open_board, "dataset=tate", True), (SECOND, "", False)]:
        page = open_page(path, f"#methods=strict&{choice}")
        below = [lines(table) for table in page.locator(".scores table").all()]
        overall, differing = lines(page.locator(".overall table")), 0
        for name, (_, mean_rank, *places) in overall.items():
            mean, low, high = map(float, mean_rank.replace(" to ", " ").split())
            assert low <= mean <= high
            differing += sum(own != t[name][0] for own, t in zip(places, below, strict=True))
            if agree:  # Every method is in both of its tables.
                middles = [np.mean(list(map(int, own.split("–")))) for own in places]
                assert mean == pytest.approx(np.mean(middles), abs=0.051)
        assert page.locator(".overall i").count() == differing
        explained = "ranked among themselves" in page.locator(".overall .key").inner_text()
        assert (differing == 0) == (not explained) == agree
    assert "WSE (4 of 8)" in page.locator(".unranked").inner_text()


def test_the_address_holds_the_choice(open_page, open_board):
    page = open_page(open_board, "#dataset=tate")
    choose(page, protocol="lfs", dataset="emoji", score="gzsl I-MAP", methods="open")
    headings = ["emoji, lfs: gzsl I-MAP", "Open-vocabulary methods"]
    assert page.locator("h2, h3").all_inner_texts() == headings
    again = open_page(open_board, "#" + urlsplit(page.url).fragment)
    assert again.locator("h2, h3").all_inner_texts() == headings
    assert again.input_value("[name=dataset]") == "emoji"
    page.go_back()
    page.locator("h3", has_text="Strictly").wait_for()

    stale = open_page(open_board, "#score=gone&kind=sound&dataset=emoji&methods=open")
    assert stale.locator("h2").first.inner_text() == "Mean rank: unseen L-MAP"
    stale.locator(".overall a", has_text="lfs").click()
    stale.locator(".overall").wait_for(state="detached")
    assert stale.locator("h2").all_inner_texts() == ["audioset-mini, lfs: unseen L-MAP"]


def test_the_menus_offer_just_the_choices_that_have_results(open_page):
    page = open_page(SECOND, "#score=unseen+ma-F1@3")

    def offered(menu):
        return page.locator(f"[name={menu}] option").all_inner_texts()

    assert (offered("kind"), offered("dataset")) == (["all", "pictures"], ["all", "voc2007"])
    assert "open vocabulary" not in offered("methods")
    choose(page, protocol="lfs", score="unseen L-MAP", dataset="voc2007")
    assert "open vocabulary" not in offered("methods")
    page = open_page(SECOND, "#kind=text")
    assert (offered("dataset"), offered("protocol")) == (["all", "reuters"], ["all", "ifs"])
    assert "unseen P@5" not in offered("score")

    # Every choice that the menus can lead to, without the time to draw each.
    counts = page.evaluate("""() => {
        const found = new Map([["", choiceInAddress()]]);
        for (const choice of found.values()) {
            for (const {name} of menus) {
                for (const value of offered(name, choice)) {
                    const next = {...choice, [name]: value};
                    found.set(menus.map(menu => next[menu.name] ?? "").join(), next);
                }
            }
        }
        return [...found.values()].map(choice => tablesOf(choice).length);
    }""")
    assert len(counts) > 500
    assert min(counts) > 0


def test_a_rows_command_is_copied_and_says_what_it_needs(open_page, open_board):
    page = open_page(open_board, "#dataset=emoji&protocol=lfs&methods=open")
    page.get_by_role("button", name="stacked-transfer").click()
    page.locator(".how").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == (
        "zsbench check open-suite/built-in/closed-form.json --only dataset=emoji "
        "--only protocol=lfs --only method=stacked-transfer"
    )
    how = page.locator(".how").inner_text()
    assert "emoji, which comes with zsbench" in how
    assert re.search(r"About \d+ s of fitting", how)
    box = page.locator(".how .command").bounding_box()
    assert box["x"] + box["width"] <= page.viewport_size["width"]


def test_names_stay_in_view_and_no_dot_hides_another(open_page, open_board):
    page = open_page(open_board, "#kind=pictures")
    for scroller in page.locator(".scroll").all()[:3]:
        name = scroller.locator("tbody th").first
        before = name.bounding_box()
        scroller.evaluate("own => own.scrollLeft = own.scrollWidth")
        assert name.bounding_box()["x"] == pytest.approx(before["x"], abs=1)
        assert before["width"] < page.viewport_size["width"] / 2
    plots = page.locator("svg").evaluate_all(
        """plots => plots.map(plot => [...plot.querySelectorAll("circle")]
            .map(dot => dot.getBoundingClientRect()).map(box => [box.x, box.y, box.width]))"""
    )
    assert sum(map(len, plots)) == page.locator(".scores tbody tr").count() > 100
    for dots in plots:
        assert all(math.dist(a[:2], b[:2]) >= a[2] > 10 for a, b in combinations(dots, 2))


def test_names_stay_text_and_a_lower_score_can_lead(open_page):
    place = {"dataset": ODD, "embedding": "words", "protocol": "ifs"}
    scores = {"prior": [0.4, 0.5, 0.6], ODD: [0.1, 0.21, 0.3]}
    marked = [place | {"method": name, "name": name, "fit_seconds": 1} for name in scores]
    rows = [
        place | {"method": name, "scenario": "gzsl", "metric": "ece", "values": values}
        for name, values in scores.items()
    ]
    file = {"format": "zsbench-baseline", "version": 2, "study": {}, "settings": marked}
    splits = [place | {"data": "0", "splits": list("abc")}]
    Path("odd.json").write_text(json.dumps(file | {"rows": rows, "fingerprints": splits}))
    zsbench.leaderboard("odd.json", html="page.html", title=ODD)
    page = open_page("page.html")
    shown = lines(page.locator("table"))
    assert {name: cells[0] for name, cells in shown.items()} == {ODD: "1", "prior": "2"}
    assert shown["prior"][2].startswith("+29.7")
    assert "lower is better" in page.locator(".key").inner_text()
    assert page.locator("h2").inner_text() == f"{ODD}, ifs: gzsl ECE"
    assert page.evaluate("window.hit") is None
