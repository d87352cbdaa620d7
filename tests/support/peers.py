"""The packets that other open kernels take on the layers of common networks, and the targets that follow from them.

Each count is one call under QEMU 7.2, checked against a reference. docs/operators.md gives the conditions.

- `peer` is hannk from Halide 21.0.0, or for im2col the last version of Halide's nn_ops, built for HVX v66.
- `best_case` is hannk with the weights' zero-point correction off.
- `nnlib` is Qualcomm's hand-written assembly (github.com/XiaoMi/nnlib at df7ad3c), on its v60 path.
"""

from dataclasses import dataclass
from math import ceil

VECTOR_BYTES = 128
VRMPY_PEAK = 256


@dataclass(frozen=True)
class Layer:
    workload: str
    arguments: dict
    work: float  # in packets, at the peak of vrmpy or at one vector a packet
    peer: int
    best_case: int | None = None
    nnlib: int | None = None

    @property
    def limit(self):
        return ceil(self.work)

    @property
    def target(self):
        if self.workload == "im2col":
            return 3 * self.limit + 2_000 if self.arguments["channels"] >= 64 else self.peer // 10
        return min(max(self.peer // 2, self.limit * 5 // 4), self.best_case or self.peer)


def describe(arguments):
    """A layer's shape, as the manual's table names it."""
    words = {name: str(value) for name, value in arguments.items()}
    size = [words.pop(name) for name in ("channels", "width", "height", "rows", "depth", "columns") if name in words]
    for name in "filter", "pad":
        if f"{name}_width" in words and words[f"{name}_width"] == words.get(f"{name}_height"):
            words[name] = words.pop(f"{name}_width")
            del words[f"{name}_height"]
    plain = {("batch", "1"), ("stride", "1"), ("pad", "0")}
    rest = [f"{name.removesuffix('_channels')} {value}" for name, value in words.items() if (name, value) not in plain]
    return ", ".join(filter(None, ["x".join(size), *rest]))


def image(channels, size):
    return {"channels": channels, "width": size, "height": size}


def im2col(channels, size, filter, stride, pad, batch=1):
    window = {"stride": stride, "pad_width": pad, "pad_height": pad, "filter_width": filter, "filter_height": filter}
    windows = (ceil((size + 2 * pad - filter) / stride) + 1) ** 2 * batch
    return "im2col", image(channels, size) | {"batch": batch} | window, windows * filter**2 * channels / VECTOR_BYTES


def conv(channels, size, out_channels, filter, stride):
    _, arguments, work = depthwise(channels, size, filter, stride)
    return "conv", image(channels, size) | {"out_channels": out_channels} | arguments, work * out_channels


def depthwise(channels, size, filter, stride):
    window = {"filter": filter, "stride": stride, "pad": filter // 2}
    return "depthwise", image(channels, size) | window, channels * (size // stride * filter) ** 2 / VRMPY_PEAK


def matmul(rows, depth, columns):
    work = depth * columns * max(rows / VRMPY_PEAK, 1 / VECTOR_BYTES)
    return "matmul", {"rows": rows, "depth": depth, "columns": columns}, work


def add(channels, size):
    return "add", image(channels, size), 2 * channels * size**2 / VECTOR_BYTES


def pool(name, channels, size, filter, stride, pad):
    window = {"filter": filter, "stride": stride, "pad": pad}
    return name, image(channels, size) | window, channels * size**2 / VECTOR_BYTES


def softmax(classes):
    return "softmax", {"classes": classes}, classes / VECTOR_BYTES


LAYERS = [
    Layer(*im2col(8, 16, 3, 1, 1), 98_651),
    Layer(*im2col(32, 7, 3, 1, 1), 822_388),
    Layer(*im2col(32, 7, 5, 2, 2, batch=4), 3_232_356),
    Layer(*im2col(3, 224, 7, 2, 3), 11_444_325),
    Layer(*im2col(64, 56, 3, 1, 1), 11_964_143),
    Layer(*im2col(128, 28, 3, 1, 1), 5_970_743),
    Layer(*im2col(256, 14, 3, 2, 1), 8_571_521),
    Layer(*conv(3, 224, 64, 7, 2), 3_267_118, best_case=1_166_973),
    Layer(*conv(64, 56, 64, 1, 1), 231_184, best_case=139_777),
    Layer(*conv(64, 56, 64, 3, 1), 1_351_740, best_case=632_005, nnlib=497_926),
    Layer(*conv(64, 56, 256, 1, 1), 674_540, best_case=425_846, nnlib=325_080),
    Layer(*conv(256, 56, 64, 1, 1), 607_600, best_case=309_121),
    Layer(*conv(256, 56, 128, 1, 1), 1_480_519, best_case=557_095),
    Layer(*conv(128, 56, 128, 3, 2), 1_676_075, best_case=571_894),
    Layer(*conv(128, 28, 512, 1, 1), 435_094, best_case=313_916),
    Layer(*conv(256, 56, 512, 1, 2), 819_667, best_case=568_746),
    Layer(*conv(512, 28, 128, 1, 1), 707_167, best_case=248_999),
    Layer(*conv(128, 28, 128, 3, 1), 1_676_075, best_case=571_894),
    Layer(*conv(512, 28, 256, 1, 1), 948_156, best_case=488_622),
    Layer(*conv(256, 28, 256, 3, 2), 1_317_829, best_case=655_050),
    Layer(*conv(256, 14, 1024, 1, 1), 328_438, best_case=266_210),
    Layer(*conv(512, 28, 1024, 1, 2), 771_433, best_case=618_318),
    Layer(*conv(1024, 14, 256, 1, 1), 465_100, best_case=233_396),
    Layer(*conv(256, 14, 256, 3, 1), 1_317_829, best_case=655_050, nnlib=540_517),
    Layer(*conv(1024, 14, 512, 1, 1), 698_266, best_case=463_982),
    Layer(*conv(512, 14, 512, 3, 2), 1_311_854, best_case=855_319),
    Layer(*conv(512, 7, 2048, 1, 1), 306_494, best_case=264_962, nnlib=268_835),
    Layer(*conv(1024, 14, 2048, 1, 2), 900_454, best_case=784_431),
    Layer(*conv(2048, 7, 512, 1, 1), 380_234, best_case=246_854),
    Layer(*conv(512, 7, 512, 3, 1), 1_311_854, best_case=855_319),
    Layer(*matmul(1, 2048, 1000), 36_569, best_case=19_075),
    Layer(*matmul(12544, 27, 16), 776_778, best_case=577_613),
    Layer(*matmul(3136, 32, 32), 200_931, best_case=146_805),
    Layer(*matmul(784, 64, 64), 58_312, best_case=35_407),
    Layer(*matmul(196, 128, 128), 51_941, best_case=22_007),
    Layer(*matmul(512, 512, 512), 939_904, best_case=635_633),
    Layer(*depthwise(32, 112, 3, 1), 137_101, nnlib=90_114),
    Layer(*depthwise(144, 56, 3, 2), 66_108),
    Layer(*depthwise(384, 14, 3, 1), 25_687, nnlib=23_684),
    Layer(*add(256, 56), 84_857),
    Layer(*add(512, 28), 42_521),
    Layer(*add(1024, 14), 21_353),
    Layer(*add(2048, 7), 10_769),
    Layer(*pool("max_pool", 64, 112, 3, 2, 1), 129_278),
    Layer(*pool("average_pool", 2048, 7, 7, 1, 0), 2_244),
    Layer(*softmax(1000), 4_149),
]
