"""Named tensors from a folder of .data files, a safetensors file or the Hugging Face hub."""

import io
import json
import math
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hexrig import Array, UsageError, progress
from hexrig_kernels.networks.graph.graph import Shape

# Gives the tensor of that name, in PyTorch's order, after checking its shape.
Weights = Callable[[str, Shape], Array]

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_FILE = "model.safetensors"
_BAR = "|{bar:16}| {n_fmt}/{total_fmt}B"
_CLASS_NAMES = "microsoft/resnet-50"


def open_weights(source: str) -> Weights:
    """Open a folder, a safetensors file or a model on the Hugging Face hub."""
    path = Path(source).expanduser()
    if path.is_dir() and not (path / _HUB_FILE).exists():
        return partial(_read_data_file, path)
    if path.exists():
        return _open_safetensors(path / _HUB_FILE if path.is_dir() else path)
    if not _HUB_NAME.fullmatch(source) or path.suffix == ".safetensors":
        raise UsageError(f"There is no file or folder '{source}'.")
    return _open_safetensors(download(source, _HUB_FILE))


def download(repository: str, file: str) -> Path:
    """Return a file from the hub. Its client keeps the file, and from then on no network is needed."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        kept = try_to_load_from_cache(repository, file)
        return Path(kept if isinstance(kept, str) else _fetch(repository, file))
    except (OSError, HFValidationError) as error:
        raise UsageError(
            f"'{repository}' is no file or folder, and its {file} cannot be downloaded from Hugging Face: "
            f"{str(error).splitlines()[0]}"
        ) from None


def _fetch(repository: str, file: str) -> str:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        """Drawn as hexrig's own progress, because that has the terminal's last line."""

        def display(self, *_: object, **__: object) -> None:
            shown.close()
            shown.enter_context(progress(str(self)))

    bar: Any = partial(Bar, bar_format=_BAR, ascii=False, leave=False, file=io.StringIO())
    with progress(f"Downloading {repository}"), ExitStack() as shown:
        return hf_hub_download(repository, file, tqdm_class=bar)


def imagenet_class_names() -> list[str]:
    """Download the short names of ImageNet's classes."""
    labels = json.loads(download(_CLASS_NAMES, "config.json").read_bytes())["id2label"]
    return [labels[str(index)].split(",")[0] for index in range(len(labels))]


def _open_safetensors(path: Path) -> Weights:
    from safetensors import SafetensorError, safe_open

    try:
        file: Any = safe_open(path, "numpy")
    except (OSError, SafetensorError) as error:
        raise UsageError(f"{path} is cut short or is no safetensors file: {error}") from None
    names = set(file.keys())

    def read(name: str, shape: Shape) -> Array:
        if name not in names:
            raise UsageError(f"{path} has no tensor '{name}'. The names must be torchvision's, as timm's are.")
        if file.get_slice(name).get_dtype() not in ("F16", "F32", "F64"):
            import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16, and is slow to load
        tensor = file.get_tensor(name)
        if tensor.shape != shape:
            raise UsageError(f"'{name}' in {path} has the shape {tensor.shape}, but the network needs {shape}.")
        return _finite(tensor.astype(np.float32, copy=False), f"'{name}' in {path}")

    return read


def _read_data_file(folder: Path, name: str, shape: Shape) -> Array:
    """These files have the output channel innermost, and list their extents from the innermost on."""
    stem = name.replace(".", "_")
    shape_file, data_file = folder / f"{stem}_shape.data", folder / f"{stem}.data"
    stored = (*shape[1:], shape[0])
    header = _read(shape_file, 1 + len(shape), np.int32).tolist()
    if header != [len(shape), *stored[::-1]]:
        raise UsageError(f"{shape_file} gives the extents {header[1:]}, but the network needs {list(stored[::-1])}.")
    values = _read(data_file, math.prod(shape), np.float32).reshape(stored)
    return _finite(np.ascontiguousarray(np.moveaxis(values, -1, 0)), str(data_file))


def _read(path: Path, count: int, dtype: type[np.generic]) -> Array:
    try:
        size, expected = path.stat().st_size, count * np.dtype(dtype).itemsize
        if size != expected:
            fault = "short" if size < expected else "long"
            raise UsageError(f"{path} is too {fault}: it has {size:,} bytes, and should have {expected:,}.")
        return np.fromfile(path, dtype)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _finite(values: Array, where: str) -> Array:
    if not np.isfinite(values).all():
        raise UsageError(f"{where} holds values that are not finite.")
    return values
