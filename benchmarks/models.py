"""Prints a table of models on HVX, each beside ONNX Runtime or LiteRT on the same inputs.

    python benchmarks/models.py [NAME=VALUE ...] MODEL [NAME=VALUE ...] [MODEL [NAME=VALUE ...] ...]

The arguments are those of `hexrig run`, and each model needs `images`. Those before the first model go to every one.
"""

import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import hexrig
from hexrig.loading.arguments import convert, parse_assignments
from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.data.inputs import load_input
from hexrig_kernels.networks.data.preprocessing import Preprocessing
from hexrig_kernels.networks.frontends.onnx.files import read_file
from hexrig_kernels.networks.frontends.onnx.model import as_model
from hexrig_kernels.networks.frontends.tflite.model import read_model

COLUMNS = ["model", "status", "packets", "limit", "scalar", "estimate", "peer", "inputs", "distance", "same best"]
# A layer counts as scalar code if fewer of its packets than this have an HVX instruction.
LEAST_HVX = 0.1


def onnx_runtime(path, calls):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return [session.run(None, {session.get_inputs()[0].name: values}) for values in calls]


def litert(path, calls):
    interpreter, results = Interpreter(str(path)), []
    interpreter.allocate_tensors()
    for values in calls:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
        interpreter.invoke()
        results.append([interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()])
    return results


PEERS = {
    ".onnx": ("ONNX Runtime", lambda path: as_model(read_file(path)), onnx_runtime),
    ".tflite": ("LiteRT", read_model, litert),
}


def peers_outputs(path, arguments):
    """The peer gets the model's own input, so this also checks what hexrig folds into the first layer."""
    _, read, run = PEERS[path.suffix]
    given = [each for each in fields(Preprocessing) if each.name in arguments]
    how = Preprocessing(**{each.name: convert(each.name, arguments[each.name], each.type) for each in given})
    (wanted,) = read(path).inputs
    calls = load_input(wanted, arguments["images"], int(arguments.get("count", 0)) or None, how)
    calls = np.ascontiguousarray(wanted.encoding.encode(calls) if wanted.encoding else calls)
    return [np.stack(output) for output in zip(*run(path, calls), strict=True)]


def row(path, arguments):
    run = hexrig.profile(path, arguments)
    result, theirs = run.result, peers_outputs(path, arguments)
    ours = [output.reshape(each.shape) for output, each in zip(run.outputs.values(), theirs, strict=True)]
    scalar = sum(layer.packets for layer in result.profile.layers if layer.hvx_packets < LEAST_HVX * layer.packets)
    is_one_row = len(theirs) == 1 and theirs[0][0].size == theirs[0].shape[-1]
    if result.error:
        print(f"{path.name}: {result.error}", file=sys.stderr)
    return [
        path.name,
        result.status,
        f"{result.packets:,}",
        f"{result.limit:,}",
        f"{scalar / result.packets:.1%}",
        f"{result.estimate.seconds * 1e3:.3g} ms",
        PEERS[path.suffix][0],
        len(theirs[0]),
        f"{max(distance(*pair) for pair in zip(ours, theirs, strict=True)):.3f}",
        (ours[0].argmax(-1) == theirs[0].argmax(-1)).sum() if is_one_row else "",
    ]


def cases(words):
    """Each model's path with its arguments."""
    places = [index for index, word in enumerate(words) if "=" not in word and not word.startswith("@")]
    for start, end in zip(places, [*places[1:], None], strict=False):
        yield Path(words[start]), parse_assignments(words[: places[0]]) | parse_assignments(words[start + 1 : end])


if __name__ == "__main__":
    wanted = list(cases(sys.argv[1:]))
    if not wanted or any(path.suffix not in PEERS or "images" not in arguments for path, arguments in wanted):
        sys.exit(__doc__)
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    statuses = []
    for path, arguments in wanted:
        try:
            cells = row(path, arguments)
        except hexrig.HexrigError as error:
            print(f"{path.name}: {error}", file=sys.stderr)
            cells = [path.name, "error", *[""] * (len(COLUMNS) - 2)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        statuses.append(cells[1])
    sys.exit(set(statuses) != {"passed"})
