import io
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import hexrig
from hexrig.formats.pictures import difference_picture
from hexrig.model.results import Mismatch, Validation, WorkloadFile
from hexrig.reports.rows import tabulate
from support.browser import have_chromium, lacks_sandbox, set_theme, set_window, start_chromium
from support.results import counted, estimated, long_history, made_at, profile, samples, timed, wrong

pytestmark = pytest.mark.skipif(not have_chromium(), reason="needs chromium and chromedriver")

MODES = (("low", 4.0), ("turbo", 2.0))
CHARTS = ("limit", "baseline", "samples", "power", "cycles", "roofline", "history", "layers", "funcs")


class Page:
    def __init__(self, browser):
        self.browser = browser

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def column(self, heading):
        return self.texts("#runs .name" if heading == "Workload" else f'#runs td[abbr="{heading}"]')

    def until(self, condition):
        WebDriverWait(self.browser, 20, 0.05).until(lambda _: condition())

    def filter(self, text):
        """Type it and wait for the page to follow."""
        self.one("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)
        self.until(lambda: parse_qs(urlsplit(self.browser.current_url).fragment).get("filter", [""]) == [text])

    def traces(self, chart):
        return self.browser.execute_script(f"return document.querySelector('#{chart} .chart').data")

    def sort_by(self, heading):
        self.browser.find_element(By.XPATH, f"//th/button[text()='{heading}']").click()


@pytest.fixture(scope="module")
def browser():
    if lacks_sandbox():
        pytest.skip("Chromium has no sandbox here; install chromium-sandbox")
    with start_chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    def open_report(results, width=1300, **options):
        hexrig.write_report(results, tmp_path / "report.html", **options)
        set_window(browser, width)
        browser.get((tmp_path / "report.html").as_uri())
        return Page(browser)

    yield open_report
    # The page's policy forbids every request, so an attempt at one would be logged here too.
    assert browser.get_log("browser") == []


def test_every_part_is_drawn_and_fits_the_window(show):
    page = show([*long_history(12, 4), estimated(900, 0.003, started="2026-01-01T00:00:00+00:00")], 360)
    assert page.texts(".tile")[:3] == ["11passed", "1with wrong output", "0with errors"]
    for chart in CHARTS:
        assert page.one(f"#{chart} .chart .trace").is_displayed(), chart
    assert len(page.texts("#layers .bars .point")) == 12
    assert len(page.texts("#history .xtick")) == 4
    assert page.texts("#power .legendtext") == ["turbo", "low"]
    assert page.one("#failures img").get_property("naturalWidth") == 16
    assert "vmem" in page.one("#loops pre").text
    script = "return [document.documentElement.scrollWidth, document.querySelector('#runs table').offsetWidth]"
    for width in (360, 1300):
        set_window(page.browser, width)
        page.until(lambda width=width: max(page.browser.execute_script(script)) <= width)


def test_every_measure_has_a_column_that_sorts_by_number_and_an_estimate_is_called_one(show):
    results = [estimated(900, 0.003), estimated(900, 0.006, power="low"), timed([0.0002], workload="d")]
    results += [counted(10_000, "b", heap_bytes=4096), counted(80, "c")]
    page = show(results, baseline=[estimated(1000, 0.001), counted(1, "gone")])
    assert page.column("Estimated time") == ["3 ms on v73", "6 ms on v73", "", "", ""]
    assert page.column("vs baseline")[0] == "3.000\N{MULTIPLICATION SIGN} (slower, by the estimate)"
    assert page.texts("#power .bartext") == ["3 ms (estimate)", "6 ms (estimate)"]
    assert page.column("Baseline")[0] == "1 ms (estimate)"
    assert page.texts("#cycles .bartext") == ["25%", "25%", "75%", "75%"]
    assert [(trace["x"], trace["y"]) for trace in page.traces("roofline")[1:]] == [([0.5], [0.25])] * 2
    assert page.texts("#funcs > p") == ["3,000,000 estimated cycles."]
    assert page.texts("#baseline .bartext") == ["+200.0%"]
    assert "gone" in page.one("#missing").text
    assert not page.one("#limit").is_displayed()

    page.sort_by("Packets")
    assert page.column("Packets") == ["80", "900", "900", "10,000", ""]
    page.sort_by("Packets")
    assert page.column("Workload") == ["b", "blur", "blur", "c", "d"]
    assert page.column("Median time") == ["", "", "", "", "200 \N{MICRO SIGN}s"]
    page.one("tr.run").click()
    assert "4,096 bytes" in page.one("tr.opened").text


def test_ten_thousand_runs_can_be_paged_and_filtered(show):
    page = show(long_history(1000, 10))
    page.one("#older").click()
    page.one("#next").click()
    assert page.one("#position").text.startswith("26 to 50 of 10,000")
    page.filter("width=507 low")
    assert page.column("Power") == ["low"] * 10
    Select(page.one("#status")).select_by_value("error")
    assert page.one("#position").text == "No run matches the filter."


def test_names_stay_text(show):
    name = "</script><a href=x><b>&amp;"
    fields = {"workload": name, "device": name, "params": {name: name}, "commit": name, "notes": [name]}
    runs = [counted(packets, limit=5, profile=profile(name), tools={name: name}, **fields) for packets in (10, 20)]
    runs += [timed(samples(1), power=mode, **fields) for mode in (name, "low")]
    page = show([*runs, wrong(error=name, **{**fields, "target": name})])
    page.one("tr.run").click()
    assert page.texts("body a, body b") == ["Link to this case"]
    assert page.column("Workload")[0] == page.texts("#failures pre")[0] == name
    assert name in page.texts("#funcs .ytick")
    assert name in page.texts("#power .legendtext")
    assert name in page.texts("#history .xtick")


def test_a_view_survives_a_sort_a_theme_and_a_reload_and_each_case_has_a_link(show):
    names = {8: "first", 80: "second", 9: "third"}
    runs = [counted(1000 - n, params={"channels": n}, profile=profile(name)) for n, name in names.items()]
    runs += [timed([1.0], target="host", workload="hostile"), counted(None, "gone", status="error", error="No.")]
    page = show([*runs, counted(5, "host")])
    for text, workloads in {
        "channels=8": ["blur"],
        "error": ["gone"],
        "status=error": ["gone"],
        "target=host": ["hostile"],
        "workload=host": ["host"],
        "host": ["hostile", "host"],
        "blur": ["blur"] * 3,
    }.items():
        page.filter(text)
        assert page.column("Workload") == workloads, text

    def seen():
        chosen = Select(page.one("#profile select")).first_selected_option.text
        loops = page.texts("#loops details[open]")
        return page.column("Packets"), page.texts("tr.opened dd")[0], chosen.split()[1], loops

    page.one("tr.run").click()
    Select(page.one("#profile select")).select_by_index(1)
    page.one("#loops summary").click()
    page.sort_by("Packets")
    wanted = ["920", "991", "992"], "channels=8", "channels=80", []
    assert seen() == wanted
    ink = "return document.querySelector('#funcs .chart').layout.font.color"
    light = page.browser.execute_script(ink)
    set_theme(page.browser, "dark")
    page.until(lambda: page.browser.execute_script(ink) != light)
    assert seen() == wanted
    page.browser.refresh()
    assert seen() == wanted
    assert page.one("#search").get_property("value") == "blur"

    page.one("tr.opened a").click()
    page.until(lambda: page.column("Packets") == ["992"])
    assert page.texts("tr.opened dd")[0] == "channels=8"
    later = tabulate([counted(7, "added"), *reversed(runs)]).rows[-1]
    assert f"#case={later.link}" in page.browser.current_url
    page.one("#one-case").click()
    assert len(page.column("Workload")) == 6


def test_regressions_come_first_beside_their_baseline_and_labels_show_what_differs(show):
    shared = {f"parameter_{letter}": 1 for letter in "abcdefgh"}
    old = [counted(1000, params={**shared, "last": n}, **made_at(1, 0)) for n in range(30)]
    costs = {27: 1100, 28: 2000, 29: 500}
    new = [counted(costs.get(n, 1000), params=run.params, **made_at(2, 1)) for n, run in enumerate(old)]
    new[0].notes, new[1].notes = ["A run on 4 threads passed too."], ["No HVX instruction ran."]
    page = show(new, baseline=old)
    assert page.texts("td.long span:first-child")[:3] == ["last=28", "last=27", "last=0"]
    assert page.column("Baseline")[0] == "1,000 packets"
    assert "commit c2 · baseline c1" in page.one("#provenance").text
    assert page.texts("#baseline .ytick")[:2] == ["blur last=28", "blur last=27"]
    assert page.texts("#runs .warn") == ["passed *"]
    for tile, packets in (("regressed", ["2,000", "1,100"]), ("faster", ["500"])):
        page.one(f".tile[value={tile}]").click()
        assert page.column("Packets") == packets
    page.one(".tile[value=faster]").click()
    assert len(page.column("Packets")) == 25


def test_a_week_of_work_stays_true(show):
    def in_project(name, packets, minute):
        return counted(packets, "blur.py", file=WorkloadFile(f"{name}/blur.py", [name]), **made_at(1, minute))

    broken = {**made_at(3, 4), "source_hash": None, "tools": {"halide": "21.0.0"}}
    runs = [
        estimated(400, 0.004, workload="edited", **made_at(1, 0)),
        counted(None, "edited", status="error", error="It does not build.", **broken),
        counted(200, "edited", **made_at(4, 5)),
        counted(300, "edited", **made_at(4, 6, "one edit", modified=True)),
        counted(100, "edited", **made_at(4, 7, "another", modified=True)),
        estimated(800, 0.002, workload="edited", **made_at(2, 8, detached=True)),
        *(timed([seconds], power=mode, workload="voted", **made_at(1, 1)) for mode, seconds in MODES),
        timed([0.5], workload="voted", **made_at(2, 2)),
        *(timed([seconds], power=mode, workload="cpu", target="host", **made_at(1, 1)) for mode, seconds in MODES),
        *(counted(cost, "spike", **made_at(n, n)) for n, cost in enumerate((100, 5000, 100), 1)),
        *(counted(100 + n, f"drift{case}", **made_at(n, n)) for case in range(8) for n in (1, 2)),
        in_project("camera", 100, 9),
        in_project("scanner", 380, 10),
    ]
    page = show(runs)
    assert page.texts("#history .xtick") == ["c1", "c2", "c3", "c4", "c4 modified 1", "c4 modified 2"]
    assert page.texts("#history .legendtext")[0].startswith("spike")
    assert page.texts("#power .bartext") == ["4 s", "2 s"]
    assert page.texts("#power .ytick") == ["voted (older code)"]
    assert "No mode was applied on a CPU, so there is nothing to compare for cpu on host" in page.one("#power").text
    labels = " ".join(page.texts("#samples .ytick"))
    assert "low (not applied): 4 s" in labels
    assert "low (older code): 4 s" in labels
    assert "versions of the code" in page.one("#provenance").text

    page.filter("blur.py")
    assert (page.column("Workload"), page.column("vs previous run")) == (
        ["camera/blur.py", "scanner/blur.py"],
        ["", ""],
    )

    page.filter("edited")
    assert (page.column("Packets"), page.texts("#runs .version")) == (["100"], ["c4 modified 2"])
    packets, estimate, failure = page.traces("history")
    assert (packets["x"], packets["y"]) == ([0, 1, 2, 3, 4, 5], [1, 2, None, 0.5, 0.75, 0.25])
    assert packets["marker"]["symbol"][3:] == ["circle", "circle-open", "circle-open"]
    assert (estimate["name"], estimate["y"]) == ("edited, estimate on v73", [1, 0.5, None])
    assert (failure["x"], "It does not build." in failure["hovertext"][0]) == ([2], True)
    Select(page.one("#history select")).select_by_value("estimate")
    assert page.texts("#history .legendtext") == ["edited, estimate on v73"]
    assert page.one("#older-profile").is_displayed()


def test_each_wrong_output_has_a_picture_with_axes_also_from_a_released_file(show):
    def mismatch(name, shape, place):
        marks = np.zeros(shape, bool)
        marks[place] = True
        region = tuple(range(10, 10 + side) for side in shape[::-1])
        return Mismatch(name, 1, marks.size, [0], 1, 2, picture=difference_picture(np.zeros(shape), marks, region))

    found = [mismatch("flat", (512, 512), (301, 77)), mismatch("planes", (3, 40, 100), (1, 5, slice(50, 60)))]
    released = hexrig.load_results(Path(__file__).parents[1] / "released" / "results.json")
    page = show([wrong(validation=Validation("host", mismatches=found), started="2027-02-01"), *released])
    assert page.texts("#failures .axis") == [f"10dimension {text}" for text in ("0521", "1521", "0109", "149")]
    assert page.texts("#failures figcaption")[1:] == [
        "Where 'planes' differs, in red: dimension 0 from 60 to 69, dimension 1 at 15, dimension 2 at 11 (not drawn).",
        "Where 'output' differs, in red.",
    ]
    set_window(page.browser, 1300, 1600)
    shot = np.asarray(Image.open(io.BytesIO(page.one("#failures img").screenshot_as_png))).astype(int)
    rows, columns = np.nonzero(shot[..., 0] > shot[..., 1] + 100)
    assert len(rows) > 100
    assert (rows.mean(), columns.mean()) == pytest.approx((301, 77), abs=2)
    assert len(page.column("Workload")) == 1 + len(released)
