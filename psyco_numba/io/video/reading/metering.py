"""What a codec did to each frame: from its quantisers where FFmpeg exports them, or else from its bits."""

import math
from contextlib import suppress

import av
import numpy as np
from av.sidedata.encparams import VideoEncParams, VideoEncParamsType
from av.video.frame import PictureType

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.formats.jpeg import segments

EXPORT = {"export_side_data": "venc_params"}
"""The option that makes a decoder attach its quantisers to frames."""

BLOCKY_SHARE, CHROMA_SHARE, DEBLOCKED_SHARE = 0.4, 1.5, 0.75
"""The step that a model is told, over the quantiser's: what scored best on pans over training photographs."""

_DELTA_QP = 16  # the offset of `delta_qp` in FFmpeg's AVVideoBlockParams
_VP9_INDICES, _VP9_STEPS = (0, 8, 32, 96, 128, 192, 255), (0.5, 1.9, 4.9, 13, 22, 69, 228)
_BLOCKY_CODECS = ("dvvideo", "mjpeg", "mjpegb", "prores", "dnxhd", "mpeg1video", "mpeg2video", "mpeg4")
_VP9_SHARE = 0.4  # most of its frames mainly copy a few far finer ones
_COARSEST_GUESS = 20  # few bits may as well mean a still scene
_MEMORY = 25  # frames over which the estimate follows a change


def quantiser_step(frame: av.VideoFrame) -> float | None:
    """The geometric mean over a frame's blocks, in the units of its samples. 0 if it is lossless."""
    exported = frame.side_data.get("VIDEO_ENC_PARAMS")
    if exported is None:
        return None
    indices = _block_indices(exported)
    if exported.codec_type == VideoEncParamsType.MPEG2:  # and MPEG-1, MPEG-4, H.263 and their kin
        return float(np.exp(np.log(indices.clip(1)).mean()))
    if not indices.any():
        return 0.0
    if exported.codec_type == VideoEncParamsType.H264:
        return float(2 ** ((indices.mean() - 4) / 6))
    step = np.exp(np.interp(indices.mean(), _VP9_INDICES, np.log(_VP9_STEPS)))
    return float(step * _VP9_SHARE * _depth_gain(frame))


def _block_indices(exported: VideoEncParams) -> np.ndarray:
    if not exported.nb_blocks:
        return np.array([exported.qp])
    start, strides = exported.blocks_offset + _DELTA_QP, (exported.block_size,)
    return exported.qp + np.ndarray(exported.nb_blocks, np.int32, exported, start, strides)  # type: ignore[arg-type]


def _depth_gain(frame: av.VideoFrame) -> int:
    return 1 << max(frame.format.components[0].bits - 8, 0)


def step_from_bits(bits_a_pixel: float, intra_only: bool) -> float:
    """A typical photograph's step at this rate, in 8-bit units. Fitted to JPEG, and to HEVC and AV1."""
    gain, power = (16, 1.8) if intra_only else (2.4, 0.6)
    return min(gain / max(bits_a_pixel, 1e-3) ** power, _COARSEST_GUESS)


class DamageMeter:
    """Follows a stream's damage slowly. A model told each frame's own quantiser would pulse."""

    def __init__(self, codec: av.Codec) -> None:
        self._codec, self._blocky = codec, codec.canonical_name in _BLOCKY_CODECS
        self._packets = self._frames = 0
        self._bytes, self._log_step = 0.0, 0.0
        self._table_step: float | None = None
        self._exported = False
        self.exact = True
        """Whether every quantiser so far was that of lossless coding."""

    def see_packet(self, packet: av.Packet) -> None:
        self._packets += 1
        self._bytes += (packet.size - self._bytes) / min(self._packets, 4 * _MEMORY)
        if self._codec.canonical_name == "mjpeg":
            with suppress(EOFError, ValueError):
                header = segments.damage_of(segments.header_of(bytes(packet))[0])
                self._table_step = header.step if header else None

    def see_frame(self, frame: av.VideoFrame) -> None:
        step = quantiser_step(frame)
        if step is None and self._exported:  # the last frame of MPEG-2 comes without
            return
        self._exported = step is not None
        self.exact &= step == 0
        if step is not None:
            self._blocky = frame.side_data.get("VIDEO_ENC_PARAMS").codec_type == VideoEncParamsType.MPEG2  # type: ignore[union-attr]
            if frame.pict_type == PictureType.B and self._frames:  # it mostly copies better frames
                return
        elif self._table_step:
            step = self._table_step
        else:
            rate = 8 * self._bytes / (frame.width * frame.height)
            step = step_from_bits(rate, self._codec.intra_only) * _depth_gain(frame)
        self._frames += 1
        self._log_step += (math.log1p(step) - self._log_step) / min(self._frames, _MEMORY)

    def settle(self) -> None:
        """Take what has been seen for a long past, so that the first frames read next change it slowly."""
        self._frames, self._packets = _MEMORY * bool(self._frames), _MEMORY * bool(self._packets)

    @property
    def damage(self) -> Damage:
        step = math.expm1(self._log_step)
        if self._blocky:
            return Damage(step=step * BLOCKY_SHARE, chroma_step=step * CHROMA_SHARE)
        return Damage(deblocked_step=step * DEBLOCKED_SHARE)
