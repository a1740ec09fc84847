"""Other authors' networks from ../shared/peers, in OpenVINO and ONNX Runtime."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from bench.images import SHARED
from bench.timing import THREADS
from psyco_numba.imaging.colour import luma

FOLDER = SHARED / "peers"
RUNTIMES = ("openvino-f32", "openvino-bf16", "onnxruntime")


def names(scale: int) -> list[str]:
    """The peers that have weights for `scale`."""
    return sorted(path.stem.removesuffix(f"_x{scale}") for path in FOLDER.glob(f"*_x{scale}.onnx"))


@cache
def _openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses a stub
    import openvino

    return openvino.Core()


class Peer:
    """A network in one runtime. Calling it enlarges uint8 studio-range luma, or RGB if it takes that."""

    def __init__(self, name: str, scale: int, runtime: str = "openvino-f32") -> None:
        self.name, self.scale, self.runtime = name, scale, runtime
        self._path = FOLDER / f"{name}_x{scale}.onnx"
        self.colour = _openvino().read_model(self._path).get_rt_info(["framework", "colour"]).astype(str)
        self._network: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return floats in the units of `image`. An RGB peer gets luma as grey RGB."""
        self._network = self._network or self._compile(None)
        output = self._network(self._encode(image))
        if self.colour == "full":
            return output[0, 0] * 219 + 16
        if self.colour == "studio":
            return output[0, 0] * 255
        rgb = np.moveaxis(output[0], 0, -1) * 255
        return rgb if image.ndim == 3 else luma(rgb.clip(0, 255))

    def network_only(self, image: np.ndarray) -> Callable[[], object]:
        """A call to time: the network alone, compiled for this one size, with its input ready."""
        tensor = self._encode(image)
        network = self._compile(tensor.shape)
        return lambda: network(tensor)

    def _encode(self, image: np.ndarray) -> np.ndarray:
        values = image.astype(np.float32)
        values = (values - 16) / 219 if self.colour == "full" else values / 255
        if self.colour == "rgb" and image.ndim == 2:
            values = np.dstack([values] * 3)
        return np.ascontiguousarray(np.moveaxis(np.atleast_3d(values), -1, 0)[None])

    def _compile(self, shape: tuple[int, ...] | None) -> Callable[[np.ndarray], np.ndarray]:
        if self.runtime == "onnxruntime":
            import onnxruntime

            onnxruntime.disable_telemetry_events()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = THREADS
            # Its idle threads would otherwise spin through the turn of whatever is timed next.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            session = onnxruntime.InferenceSession(self._path, options, ["CPUExecutionProvider"])
            return lambda tensor: session.run(None, {"input": tensor})[0]
        model = _openvino().read_model(self._path)
        if shape:
            model.reshape(list(shape))
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": THREADS,
            "ENABLE_HYPER_THREADING": True,
            "INFERENCE_PRECISION_HINT": self.runtime.removeprefix("openvino-"),
        }
        request = _openvino().compile_model(model, "CPU", settings).create_infer_request()
        return lambda tensor: request.infer(tensor, share_inputs=True, share_outputs=True)[0]
