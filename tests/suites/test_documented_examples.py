import re
from pathlib import Path

import hexrig

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_suite():
    Path("suite.yaml").write_text(example("results.md", "yaml"))
    jobs = hexrig.load_suite("suite.yaml")
    assert {job.target for job in jobs} == {"hexagon", "arm"}
    assert all(job.case().params for job in jobs)
