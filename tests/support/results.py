"""Made-up results, for tests of what reads them."""

import base64
import io
import random

from PIL import Image

from hexrig.model.estimate import Estimate, Split
from hexrig.model.measurement import Power
from hexrig.model.results import Checkout, Cost, Loop, Mismatch, Profile, Result, Validation


def counted(packets=1000, workload="blur", power="turbo", **fields):
    defaults = {"device": "sim", "target": "hexagon", "status": "passed", "power": Power(requested=power)}
    return Result(workload=workload, packets=packets, **{**defaults, **fields})


def estimated(packets, seconds, **fields):
    cycles = round(seconds * 1e9)
    split = Split({"issue": cycles / 4, "idle_threads": cycles * 3 / 4}, 0)
    parts = Profile(funcs=[Cost("blur", packets, estimate=split)], layers=[], loops=[])
    return counted(
        packets,
        estimate=Estimate("v73", 10**9, 4, cycles, seconds, split, cycles // 4, "", 9000, cycles // 2),
        profile=parts,
        **fields,
    )


def timed(seconds, **fields):
    return counted(None, **{"device": "phone", "seconds": list(seconds), **fields})


def made_at(commit, minute, code=None, modified=False, detached=False):
    """The fields of a run at a commit whose number gives its place in the history."""
    checkout = Checkout("2026-01-01T00:00:00+00:00", commit, modified, detached)
    started = f"2026-01-02T00:{minute:02}:00+00:00"
    return {"commit": f"c{commit}", "checkout": checkout, "started": started, "source_hash": code or f"code {commit}"}


def samples(median, spread=0.01, count=20, seed=0):
    draw = random.Random(seed)
    return [median * (1 + draw.uniform(-spread, spread)) for _ in range(count)]


def wrong(**fields):
    png = io.BytesIO()
    Image.new("RGB", (16, 8), "red").save(png, "PNG")
    mismatch = Mismatch(output="output", count=3, total=128, first=[5, 2], actual=7, expected=9)
    validation = Validation("reference", mismatches=[mismatch], picture=base64.b64encode(png.getvalue()).decode())
    return counted(**{"status": "failed", "validation": validation, **fields})


def profile(name="conv", layers=3):
    loop = Loop(name, 900, 100, 9, 27, 18, 0, f"{name} is bound by multiplies.", f"{{ v0 = vmem(r0) }} // {name}")
    return Profile(
        funcs=[Cost(name, 900), Cost("pad", 100)],
        layers=[Cost(f"{name}.{index}", 100 * (index + 1)) for index in range(layers)],
        loops=[loop],
    )


def long_history(cases, commits):
    """`cases` x `commits` runs: counted, timed in two power modes, and a few that are wrong or profiled."""
    draw = random.Random(1)
    runs = []
    for commit in range(commits):
        stamp = {
            "commit": f"{draw.getrandbits(160):040x}",
            "started": f"2026-01-01T{commit // 60:02}:{commit % 60:02}:00+00:00",
            "tools": {"halide": "21.0.0", "qemu": "7.2.19"},
        }
        for case in range(cases):
            fields = {"workload": f"op{case // 4 % 7}", "params": {"width": 8 + case // 2, "stride": 2}, **stamp}
            cost = (1000 + 37 * case) * (1 + draw.random() / (1 + commit))
            if case % 4 >= 2:
                mode, slowdown = ("low", 2.5) if case % 2 else ("turbo", 1)
                runs.append(timed(samples(cost * slowdown * 1e-6, 0.05, seed=case + commit), power=mode, **fields))
            elif case % 100 == 9:
                runs.append(wrong(**fields))
            else:
                target = "offload" if case % 2 else "hexagon"
                shown = profile(layers=12) if case % 100 == 0 else None
                runs.append(counted(int(cost), limit=700 + 20 * case, target=target, profile=shown, **fields))
    return runs
