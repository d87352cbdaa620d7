"""Large layers keep four threads equally busy, and six."""

import re

import halide as hl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.add.workload import add
from hexrig_kernels.convolution.choice import choose_tiling
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.convolution.workload import conv, matmul
from hexrig_kernels.depthwise.workload import depthwise
from hexrig_kernels.hvx.tasks import task_count, task_size
from hexrig_kernels.im2col.workload import im2col
from hexrig_kernels.pooling.workload import average_pool, max_pool
from hexrig_kernels.shape import Shape
from hexrig_kernels.softmax.workload import softmax
from hexrig_kernels.window import Window

HEXAGON = hexrig.Target.parse("hexagon")


def busy(tasks):
    """The share of the time that four threads work, or six if that is less, when each takes the next task."""
    shares = []
    for threads in 4, 6:
        ends = [0] * threads
        for task in tasks:
            ends[ends.index(min(ends))] += task
        shares.append(sum(tasks) / (threads * max(ends)))
    return min(shares)


def cut(extent, size):
    return [len(range(extent)[first : first + size]) for first in range(0, extent, size)]


def compiled_tasks(workload, folder):
    """The extent of the last parallel loop in the code that Halide makes, which is the one that writes the output."""
    with hl.GeneratorContext(hl.Target(str(HEXAGON))):
        generator = workload.generator(generator_params=dict(workload.params))
        pipeline = generator._build_pipeline()
    pipeline.compile_to_lowered_stmt(str(folder / "f.stmt"), pipeline.infer_arguments(), target=generator.target())
    return int(re.findall(r"halide_do_par_for\([^,]*, 0, (\d+),", (folder / "f.stmt").read_text())[-1])


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 9))
def test_any_work_of_thirty_units_is_balanced(extent, most, copies):
    size = task_size(extent, most, copies)
    assert 1 <= size <= most
    assert len(cut(extent, size)) * copies >= min(extent * copies, 6)
    if extent * copies >= 30:
        assert busy(cut(extent, size) * copies) >= 0.85


@pytest.mark.parametrize(("least", "copies", "tasks"), [(1, 1, 11), (13, 1, 16), (1, 2, 6), (1, 12, 1), (2, 64, 2)])
def test_equal_tasks_are_as_few_as_balance(least, copies, tasks):
    assert task_count(least, copies) == tasks


LARGE = {
    "add": lambda: add(channels=200, width=33, height=33),
    "im2col": lambda: im2col(channels=80, width=45, height=45),
    "max_pool": lambda: max_pool(channels=48, width=90, height=90),
    "max_pool of one wide row": lambda: max_pool(channels=128, width=3000, height=3),
    "average_pool": lambda: average_pool(channels=160, width=45, height=45, filter=3),
    "average_pool of a whole image": lambda: average_pool(channels=96, width=100, height=100, filter=100),
    "average_pool of small images": lambda: average_pool(channels=32, batch=600),
    "depthwise": lambda: depthwise(HEXAGON, channels=96, width=48, height=48, pad=1),
    "depthwise of one row": lambda: depthwise(HEXAGON, channels=96, width=2000, height=3),
    "softmax": lambda: softmax(classes=300, rows=200),
    "softmax of short rows": lambda: softmax(classes=21, rows=9000),
    "softmax of one long row": lambda: softmax(classes=50_257),
    "conv": lambda: conv(HEXAGON, channels=48, width=33, height=48, pad=1),
    "conv of a small map": lambda: conv(HEXAGON, channels=96, width=7, height=7, out_channels=192, pad=1),
    "matmul of one row": lambda: matmul(HEXAGON, rows=1, depth=2048, columns=1200),
}


@pytest.mark.parametrize("name", LARGE)
def test_the_compiled_loop_has_tasks_for_four_and_for_six(name, tmp_path):
    assert busy([1] * compiled_tasks(LARGE[name](), tmp_path)) >= 0.75


@settings(max_examples=40)
@given(st.integers(32, 1024), st.integers(7, 80), st.integers(128, 1024), st.sampled_from([1, 3]))
def test_any_large_convolution_is_balanced(channels, size, out_channels, filter):
    layer = Convolution(Shape(channels, size, size), out_channels, Window.square(filter, 1, filter // 2))
    tiling = choose_tiling(layer, DotProduct.of(HEXAGON))
    tasks = Tasks.of(tiling)
    if layer.multiply_adds > 4_000_000:
        copies = tiling.images * (tiling.blocks if tasks.by_block else 1)
        assert busy(cut(tiling.rows, tasks.rows) * copies) >= 0.75
