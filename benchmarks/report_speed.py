"""Time `hexrig report` and `hexrig compare` on made-up results, and the page that comes of them.

python benchmarks/report_speed.py [RUNS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hexrig

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import have_chromium, start_chromium
from support.results import long_history

HEXRIG = Path(sys.executable).with_name("hexrig")
TIME_ACTION = "const start = performance.now(); {}; document.body.offsetHeight; return performance.now() - start"


def seconds(*arguments):
    start = time.perf_counter()
    finished = subprocess.run([HEXRIG, *arguments], stdout=subprocess.DEVNULL)
    assert finished.returncode in (0, 1)
    return time.perf_counter() - start


def time_page(page):
    with start_chromium() as browser:
        start = time.perf_counter()
        browser.get(page.as_uri())
        print(f"  page opens      {time.perf_counter() - start:6.2f} s")
        for name, action in (("sorts", "find('th.number button').click()"), ("filters", "view.filter = '1'; narrow()")):
            print(f"  page {name:10} {browser.execute_script(TIME_ACTION.format(action)) / 1000:6.2f} s")


def main(runs):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # With two commits, the most pairs of timings need a significance test.
        for commits in (50, 2):
            results = long_history(runs // commits, commits)
            hexrig.save_results(folder / "all.json", results)
            hexrig.save_results(folder / "old.json", results[: runs // commits])
            print(f"{runs:,} runs over {commits} commits")
            for form in ("html", "md", "csv"):
                taken = seconds("report", folder / "all.json", "--output", folder / f"report.{form}")
                print(f"  report {form:8} {taken:6.2f} s  {(folder / f'report.{form}').stat().st_size / 1e6:.1f} MB")
            print(f"  compare         {seconds('compare', folder / 'old.json', folder / 'all.json'):6.2f} s")
            if have_chromium():
                time_page(folder / "report.html")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
