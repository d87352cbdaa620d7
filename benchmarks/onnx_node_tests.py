"""Runs ONNX's own node tests through real builds: [TARGET [OPERATOR...]], by default on host and for every operator."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import hexrig
from support import onnx_cases


def outcome(target: str, case: onnx_cases.Case) -> str:
    try:
        case.check(case.run(target))
    except hexrig.UsageError as error:
        print(f"refused {case.name}: {str(error).splitlines()[-1].strip()}")
        return "refused"
    except AssertionError as error:
        print(f"differs {case.name}: {str(error).strip().splitlines()[0]}")
        return "differ"
    return "pass"


if __name__ == "__main__":
    cases = [case for case in onnx_cases.cases() if case.operator in (sys.argv[2:] or [case.operator])]
    with ThreadPoolExecutor(2) as pool:
        counts = Counter(pool.map(partial(outcome, (sys.argv[1:] or ["host"])[0]), cases))
    print(f"onnx {onnx.__version__}, {len(cases)} tests:", ", ".join(f"{n} {what}" for what, n in counts.most_common()))
