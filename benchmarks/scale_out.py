"""Time one search that is bound by compiling: on one and two local cores, and on one and two Dask workers.

python benchmarks/scale_out.py [local|dask]
"""

import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.cli import hexrig
from support.cluster import running_cluster

GENERATOR = Path(__file__).parent / "stencil_chain.py"
SPACE = ["rows=1,2,4,8", "vectors=1,2", "prefetch=0..3"]


def search(folder, *options, space=SPACE):
    # A new salt keeps every build out of the cache.
    arguments = ["tune", GENERATOR, *space, f"salt=s{uuid.uuid4().hex}", *options]
    start = time.perf_counter()
    done = hexrig(*arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


def on_cores(folder, count):
    return search(folder, "--jobs", str(count))


def on_workers(folder, count):
    with running_cluster(Path(tempfile.mkdtemp(dir=folder)), count) as cluster:
        # Workers import hexrig once in their lives.
        search(folder, "--scheduler", cluster.address, space=["rows=1,2"])
        return search(folder, "--scheduler", cluster.address)


def main(kinds):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        search(folder, space=["rows=1,2"])
        for kind in kinds or ["local", "dask"]:
            one, two = ({"local": on_cores, "dask": on_workers}[kind](folder, count) for count in (1, 2))
            print(f"{kind:6} one: {one:.1f} s, two: {two:.1f} s, {one / two:.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
