import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import hexrig
from support.browser import have_chromium, lacks_sandbox, set_window, start_chromium
from support.results import counted, estimated, long_history, profile, samples, timed, wrong

pytestmark = pytest.mark.skipif(not have_chromium(), reason="needs chromium and chromedriver")

CHARTS = ("limit", "baseline", "samples", "power", "history", "layers", "funcs")


class Page:
    def __init__(self, browser):
        self.browser = browser

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def column(self, heading):
        return self.texts(f'#runs td[abbr="{heading}"]')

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


@pytest.mark.parametrize("width", [1300, 360])
def test_every_part_is_drawn_and_fits_the_window(show, width):
    page = show(long_history(12, 4), width)
    assert page.texts(".tile")[:3] == ["10passed", "1with wrong output", "0with errors"]
    for chart in CHARTS:
        assert page.one(f"#{chart} .chart .trace").is_displayed(), chart
    assert len(page.texts("#layers .bars .point")) == 12
    assert len(page.texts("#history .xtick")) == 4
    assert page.texts("#power .legendtext") == ["turbo", "low"]
    assert page.one("#failures img").get_property("naturalWidth") == 16
    assert "vmem" in page.one("#loops pre").text
    script = "return [document.documentElement.scrollWidth, document.querySelector('#runs table').offsetWidth]"
    WebDriverWait(page.browser, 5).until(lambda browser: max(browser.execute_script(script)) <= width)


def test_an_estimate_stands_beside_the_packets_and_is_called_one(show):
    results = [estimated(900, 0.003), estimated(900, 0.006, power="low")]
    page = show(results, baseline=[estimated(1000, 0.001)])
    assert page.column("Packets") == ["900", "900"]
    assert page.column("Estimated time") == ["3 ms on v73", "6 ms on v73"]
    assert page.column("vs baseline")[0] == "3.000\N{MULTIPLICATION SIGN} (slower, by the estimate)"
    assert page.texts("#power .bartext") == ["3 ms (estimate)", "6 ms (estimate)"]
    assert page.texts("#funcs > p") == ["3,000,000 estimated cycles."]


def test_columns_sort_by_number_and_rows_open(show):
    results = [counted(packets, name, heap_bytes=4096) for name, packets in (("a", 900), ("b", 10_000), ("c", 80))]
    page = show([timed([0.002], workload="d"), *results], baseline=[counted(600, "a"), counted(1, "gone")])
    page.sort_by("Packets")
    assert page.column("Packets") == ["80", "900", "10,000", ""]
    page.sort_by("Packets")
    assert page.column("Workload") == ["b", "a", "c", "d"]
    assert page.column("Median time") == ["", "", "", "2 ms"]
    assert page.texts("#baseline .bartext") == ["+50.0%"]
    assert "gone" in page.one("#missing").text
    assert not page.one("#limit").is_displayed()
    page.one("tr.run").click()
    assert "4,096 bytes" in page.one("tr.opened").text


def test_ten_thousand_runs_can_be_paged_and_filtered(show):
    page = show(long_history(1000, 10))
    page.one("#older").click()
    page.one("#next").click()
    assert page.one("#position").text.startswith("26 to 50 of 10,000")
    page.one("#search").send_keys("width=507 low")
    WebDriverWait(page.browser, 20).until(lambda _: page.column("Power") == ["low"] * 10)
    Select(page.one("#status")).select_by_value("error")
    assert page.one("#position").text == "No run matches the filter."


def test_names_stay_text(show):
    name = "</script><a href=x><b>&amp;"
    fields = {"workload": name, "device": name, "params": {name: name}, "commit": name, "notes": [name]}
    runs = [counted(packets, limit=5, profile=profile(name), tools={name: name}, **fields) for packets in (10, 20)]
    runs += [timed(samples(1), power=mode, **fields) for mode in (name, "low")]
    page = show([*runs, wrong(error=name, **{**fields, "target": name})])
    page.one("tr.run").click()
    assert page.texts("body a, body b") == []
    assert page.column("Workload")[0] == page.texts("#failures pre")[0] == name
    assert name in page.texts("#funcs .ytick")
    assert name in page.texts("#power .legendtext")
    assert name in page.texts("#history .xtick")
