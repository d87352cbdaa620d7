"""Float computations that are right but rounded, and outputs that are wrong only where their values are small."""

import numpy as np


def added(terms):
    """Adds one term after another in the terms' own type, as a plain loop does."""
    terms = iter(terms)
    return sum(terms, next(terms))


def product(a, b):
    return added(a[:, k, None] * b[k] for k in range(len(b)))


def taps(image, kernel):
    height, width = (np.array(image.shape) - kernel.shape) + 1
    return [image[y : y + height, x : x + width] * kernel[y, x] for y, x in np.ndindex(kernel.shape)]


def right_computations(random):
    """By name, a function that computes in the type of its arguments, and those arguments."""

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    def fourier(signal):
        angles = 2 * np.pi * np.outer(*[np.arange(signal.shape[1])] * 2) / signal.shape[1]
        return np.stack([product(signal, wave(angles).astype(signal.dtype)) for wave in (np.cos, np.sin)], -1)

    def parts(numbers):
        return np.stack([numbers.real, numbers.imag])

    def gelu(a):
        return a / 2 * (1 + np.tanh(0.8 * (a + a**3 / 22)))

    def roughly(function, absolute=0.0, relative=0.0):
        def approximate(a):
            noise = np.random.default_rng(0).uniform(-1, 1, a.shape) * (a.dtype == np.float32)
            return (function(a) * (1 + relative * noise) + absolute * noise).astype(a.dtype)

        return approximate

    cases = {}
    for depth in (16, 256, 2048):
        a, b = normal(48, depth), normal(depth, 64)
        cases[f"matmul {depth}"] = product, a, b
        cases[f"relu {depth}"] = lambda a, b: np.maximum(product(a, b), 0), a, b
        cases[f"sparse relu {depth}"] = lambda a, b: np.maximum(product(a, b) - 2.5 * len(b) ** 0.5, 0), a, b
    for channels in (1, 2, 3):
        cases[f"{channels} channels"] = product, normal(5000, 64), normal(64, channels)
    cases["few values"] = product, normal(5, 512), normal(512, 7)
    cases["five axes"] = lambda a, b: product(a, b).reshape(-1, 2, 3, 5, 3), normal(3000, 64), normal(64, 3)
    cases["rows of every size"] = product, normal(99, 256) * 10 ** (2 * normal(99, 1)), normal(256, 99)
    cases["float16"] = product, normal(64, 32).astype(np.float16), normal(32, 64).astype(np.float16)
    cases["float16 underflow"] = lambda a: np.exp(a - 12), (4 * normal(64, 64)).astype(np.float16)

    y, x = np.mgrid[:96, :128]
    smooth = (np.sin(x / 20) * np.cos(y / 15) + 2).astype(np.float32) / 3
    images = {
        "noise": random.random(x.shape, np.float32),
        "smooth": smooth,
        "photograph": np.rint(smooth * 200 + normal(*x.shape)) / 255,
        "flat parts": np.where((x < 50) | (y > 70), np.float32(0.7), smooth),
    }
    balanced = normal(5, 5)
    kernels = {
        "Sobel": np.float32([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 6,
        "Laplacian": np.float32([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6,
        "balanced": balanced - balanced.mean(),
    }
    for name, image in images.items():
        for kind, kernel in kernels.items():
            cases[f"{kind} of {name}"] = lambda a, k=kernel: added(taps(a, k.astype(a.dtype))), image
            cases[f"relu of {kind} of {name}"] = lambda a, k: added(taps(a, k)[::-1]).clip(0), image, kernel
        cases[f"FFT of {name}"] = lambda a: parts(np.fft.fft2(a)), image
        cases[f"DFT of {name}"] = fourier, image[:8]
    cases["DFT of a tone"] = fourier, np.sin(np.arange(256) * np.pi / 16, dtype=np.float32)[None]
    cases["FFT and back"] = lambda a: parts(np.fft.ifft2(np.fft.fft2(a))), images["noise"]
    cases["running sum"] = np.cumsum, normal(20000)
    cases["fast log"] = roughly(np.log, absolute=2e-6), random.random(20000, np.float32) + np.float32(1e-3)
    cases["fast exp"] = roughly(np.exp, relative=2e-5), 5 * normal(100, 100)
    cases["GELU"] = gelu, normal(100, 200)
    cases["wide GELU"] = gelu, 5 * normal(100, 200)
    cases["sine table"] = lambda a: np.sin(np.arange(20000, dtype=a.dtype) / 1000), normal(1)
    cases["twiddles"] = lambda a: a * np.cos(np.arange(16, dtype=a.dtype) * a.dtype.type(np.pi / 4)), normal(50, 16)
    return cases


def small_regions(random):
    """By name, masks of one shape."""
    y, x, c = np.mgrid[:60, :90, :3]
    return {
        "channel": c == 2,
        "corner": (x < 20) & (y < 20),
        "column": x == 77,
        "row of one channel": (y == 5) & (c == 1),
        "disc": (x - 50) ** 2 + (y - 30) ** 2 < 100,
        "diagonal": (x == y) & (c == 0),
        "band": abs(x + y - 60) < 4,
        "speck": (abs(x - 9) < 2) & (abs(y - 9) < 2) & (c == 0),
        "chequers": (x + y) % 2 == 0,
        "mosaic": (x % 2 == 0) & (y % 2 == 0) & (c == 1),
        "scatter": random.random(x.shape) < 0.02,
        "nearly all": x > 3,
    }


FAULTS = {
    "zero": lambda values: 0 * values,
    "a percent": lambda values: 1.01 * values,
    "sign": lambda values: -values,
    "order": lambda values: values[::-1],
}
