"""One vector per frame: MFCCs with deltas, SDC, MSDC and FSDC (Mitra et al., sections 3 and 4)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.features.cepstra import FeatureError
from earmark.features.families import CepstralFeature, compute_mean_and_scale

EXAMPLES = ("MFCC23,23", "SDC7,1,3,7", "MSDC19,1,2,2", "FSDC2,{19,1,2,2}{17,2,4,2}")
MAX_REGRESSION_LAG = 2
FRAMES_PER_BLOCK = 4096

_NUMBER = "[0-9]{1,6}"
_FOUR_NUMBERS = ",".join([_NUMBER] * 4)


class SdcParameters(NamedTuple):
    """The N, d, P and k of a shifted delta cepstrum."""

    coefficient_count: int
    spread: int
    shift: int
    block_count: int

    @property
    def lookahead_frames(self) -> int:
        """The number of future frames that the last block depends on."""
        return (self.block_count - 1) * self.shift + self.spread

    def __str__(self) -> str:
        return ",".join(map(str, self))


@dataclass(frozen=True)
class ShiftedDeltaFeature(CepstralFeature):
    """Static coefficients, then their deltas, then each SDC, all from `first_coefficient` up."""

    first_coefficient: int
    static_count: int
    delta_count: int
    sdcs: tuple[SdcParameters, ...]

    def compute_vectors(self, cepstra: np.ndarray, is_audible: np.ndarray) -> np.ndarray:
        """Normalize the cepstra to zero mean and unit variance, then compute their deltas.

        Mute frames are excluded from those statistics and from the output, but remain the context
        of their neighbors.
        """
        vectors = np.empty((np.count_nonzero(is_audible), self.dimension), np.float32)
        if len(vectors) == 0:
            return vectors

        cepstra = cepstra[:, self.first_coefficient :]
        statistics = compute_mean_and_scale(cepstra, is_audible)
        mean, scale = (values.astype(np.float32) for values in statistics)
        margin = self.span_frames
        row_count = 0
        for start in range(0, len(cepstra), FRAMES_PER_BLOCK):
            mask = is_audible[start : start + FRAMES_PER_BLOCK]
            frame_indices = np.arange(start - margin, start + len(mask) + margin)
            context = (cepstra[frame_indices.clip(0, len(cepstra) - 1)] - mean) / scale
            block = np.concatenate(list(self._iter_columns(context, margin)), axis=1)
            if not mask.all():
                block = block[mask]
            vectors[row_count : row_count + len(block)] = block
            row_count += len(block)
        return vectors

    def _iter_columns(self, context: np.ndarray, margin: int) -> Iterator[np.ndarray]:
        """Yield the column groups of the vectors, from left to right."""
        yield context[margin:-margin, : self.static_count]
        if self.delta_count:
            yield compute_regression_deltas(context, margin)[:, : self.delta_count]
        for sdc in self.sdcs:
            for block_index in range(sdc.block_count):
                deltas = _compute_difference(context, margin, block_index * sdc.shift, sdc.spread)
                yield deltas[:, : sdc.coefficient_count]


def compute_regression_deltas(context: np.ndarray, margin: int) -> np.ndarray:
    """Compute HTK's deltas of all frames but the `margin` (2 or more) at each end of `context`."""
    lags = range(1, MAX_REGRESSION_LAG + 1)
    slopes = [lag * _compute_difference(context, margin, 0, lag) for lag in lags]
    return sum(slopes[1:], slopes[0]) / (2 * sum(lag**2 for lag in lags))


def _compute_difference(context: np.ndarray, margin: int, offset: int, spread: int) -> np.ndarray:
    """Compute c[t + offset + spread] - c[t + offset - spread] for each t inside the margins."""
    frame_count, center = len(context) - 2 * margin, margin + offset
    return context[center + spread :][:frame_count] - context[center - spread :][:frame_count]


def parse_name(name: str) -> CepstralFeature | None:
    """Return the MFCC, SDC, MSDC or FSDC feature called `name`, or None if it is none of them."""
    with_c0 = name.endswith("+C0")
    base_name = name.removesuffix("+C0")
    if match := re.fullmatch(f"MFCC({_NUMBER}),({_NUMBER})", base_name):
        static_count, delta_count = int(match[1]), int(match[2])
        if static_count == 0 or delta_count > static_count:
            raise FeatureError(
                f"feature {name!r}: MFCC N,M needs N of 1 or more, and at most N deltas"
            )
        return _make_feature(
            f"MFCC{static_count},{delta_count}", with_c0, static_count, delta_count
        )
    if match := re.fullmatch(f"(M?SDC)({_FOUR_NUMBERS})", base_name):
        sdc = _parse_sdc(match[2], name)
        static_count = sdc.coefficient_count if match[1] == "MSDC" else 0
        return _make_feature(f"{match[1]}{sdc}", with_c0, static_count, sdcs=(sdc,))
    if match := re.fullmatch(rf"FSDC({_NUMBER})((?:,?\{{{_FOUR_NUMBERS}\}})+)", base_name):
        sdcs = tuple(_parse_sdc(numbers, name) for numbers in re.findall(_FOUR_NUMBERS, match[2]))
        if len(sdcs) != int(match[1]):
            raise FeatureError(f"feature {name!r} declares {match[1]} SDCs but lists {len(sdcs)}")
        sdc_list = "".join(f"{{{sdc}}}" for sdc in sdcs)
        return _make_feature(f"FSDC{len(sdcs)},{sdc_list}", with_c0, sdcs=sdcs)
    return None


def _parse_sdc(numbers: str, name: str) -> SdcParameters:
    sdc = SdcParameters(*map(int, numbers.split(",")))
    if min(sdc) == 0:
        raise FeatureError(f"feature {name!r}: each of N, d, P and k must be 1 or more")
    return sdc


def _make_feature(
    name: str,
    with_c0: bool,
    static_count: int = 0,
    delta_count: int = 0,
    sdcs: tuple[SdcParameters, ...] = (),
) -> ShiftedDeltaFeature:
    first_coefficient = 0 if with_c0 else 1
    regression_lag = MAX_REGRESSION_LAG if delta_count else 0
    past_frames = max((sdc.spread for sdc in sdcs), default=regression_lag)
    future_frames = max((sdc.lookahead_frames for sdc in sdcs), default=regression_lag)
    coefficient_count = max([static_count, *(sdc.coefficient_count for sdc in sdcs)])
    sdc_dimension = sum(sdc.coefficient_count * sdc.block_count for sdc in sdcs)
    return ShiftedDeltaFeature(
        name=name + "+c0" * with_c0,
        coefficients=first_coefficient + coefficient_count,
        dimension=static_count + delta_count + sdc_dimension,
        span_frames=past_frames + 1 + future_frames,
        window_ms=20.0,
        first_coefficient=first_coefficient,
        static_count=static_count,
        delta_count=delta_count,
        sdcs=sdcs,
    )
