"""How `check` describes ratings, sound, physiology, faces and phones."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import ndimage

from emotion.categories import Scale
from emotion.ratings import (
    CATEGORY_ROLE,
    DIMENSIONS,
    GoldStandard,
    RaterCurves,
    gold_standard,
    rater_agreement,
)
from framescore.checks.description import COARSE_HZ, CheckedFile, Description, log_power
from framescore.checks.findings import Problem
from framescore.checks.readers import (
    CLIPPED,
    DEAD,
    clock_facts,
    constant_channels,
    sensor,
)
from framescore.errors import listing
from framescore.resample import hold_missing
from framescore.segments import Segments
from framescore.stream import Stream

DISAGREEMENT = Problem(
    "The raters do not agree",
    "Their mean says little. Look for a reversed scale, or for columns from another recording.",
)
IDLE_RATER = Problem(
    "A rater never moved the slider", "Delete that column: it flattens the gold standard."
)
_FROM_WORDS = [GoldStandard(name, Scale.of(name)) for name in DIMENSIONS]
_LEAST_AGREEMENT = 0.05
_LOUDNESS_HZ = 50
_CLIPPED_SHARE = 0.02  # of frames; utterances that were each scaled to the peak reach a third of it
_PAUSE_SECONDS = 1.0  # a silence as short as this says nothing of arousal


def gold(checked: CheckedFile) -> Description | Segments | None:
    """Categories are described by the first rating that is taken from them, if any is."""
    file = checked.file
    usual = _FROM_WORDS if file.role == CATEGORY_ROLE else [GoldStandard(file.role)]
    own = [s for s in checked.sources if isinstance(s, GoldStandard)]
    readers = (s for s in [*own, *usual] if file in s.files(checked.recording))
    ratings = checked.load(source) if (source := next(readers, None)) else None
    if not isinstance(ratings, Stream):
        return ratings
    return clock_facts(file, Description(ratings, activity=ratings))


def raters(checked: CheckedFile) -> Description | Segments:
    curves = checked.load(RaterCurves(checked.file.role.removesuffix("_raters")))
    mean = replace(curves, values=gold_standard(curves.values)[:, None], names=())
    if isinstance(mean, Segments):
        return replace(mean, names=(checked.file.role.removesuffix("_raters"),))
    description = Description(mean, activity=mean, facts={"channels": str(len(curves.names))})
    if idle := constant_channels(curves):
        description.problems.append((IDLE_RATER, listing(idle)))
    if len(curves.names) > 1:
        agreement = rater_agreement(curves.values)
        worst = f"{curves.names[agreement.argmin()]} {agreement.min():.2f}"
        description.facts |= {"raters' CCC": f"{agreement.mean():.2f}", "lowest": worst}
        if agreement.mean() < _LEAST_AGREEMENT or agreement.min() < -0.3:
            description.problems.append((DISAGREEMENT, f"mean CCC {agreement.mean():.2f}, {worst}"))
    return clock_facts(checked.file, description)


def conductance(checked: CheckedFile) -> Description:
    description = sensor(checked)
    description.activity = description.stream
    return description


def audio(checked: CheckedFile) -> Description:
    # These load the decoders and numba, which a corpus without sound can do without.
    from emotion.audio.source import read_audio
    from framescore.media.sound import probe

    info = probe(checked.file.path)
    hop, rest, parts = info.rate // _LOUDNESS_HZ, np.empty(0, np.float32), []
    for chunk in read_audio(checked.file, info.rate):
        samples = np.concatenate([rest, chunk])
        whole = len(samples) // hop * hop
        frames, rest = samples[:whole].reshape(-1, hop), samples[whole:]
        parts.append([frames.var(axis=1), np.diff(frames).var(axis=1), np.abs(frames).max(axis=1)])
    power, treble, peaks = np.concatenate(parts, axis=1)
    rate = Fraction(info.rate, hop)
    stream = checked.file.on_clock(Stream(power[:, None], rate, 1 / (2 * rate)))
    description = Description(
        stream, facts={"rate Hz": str(info.rate), "channels": str(info.channels)}
    )
    if not power.any():
        description.problems.append((DEAD, "silent"))
        return description
    at_peak = (peaks >= 0.999 * peaks.max()).sum() - 1
    description.facts |= {"silent": f"{(power == 0).mean():.0%}", "clipped": "-"}
    if (share := at_peak / len(peaks)) > _CLIPPED_SHARE and at_peak > 5:
        description.facts["clipped"] = f"{share:.1%}"
        description.problems.append((CLIPPED, f"{share:.1%} of the time"))
    # Loudness may have been levelled, but a pressed voice stays bright.
    whole_band, high_band = (_bridge_pauses(log_power(part, stream)) for part in (power, treble))
    values = np.hstack([whole_band.values, high_band.values - whole_band.values])
    description.activity = replace(whole_band, values=values, names=("loudness", "brightness"))
    return description


def _bridge_pauses(level: Stream) -> Stream:
    """Fill the dips that are shorter than `_PAUSE_SECONDS`."""
    width = int(_PAUSE_SECONDS * COARSE_HZ) | 1
    return replace(level, values=ndimage.grey_closing(hold_missing(level.values), (width, 1)))


def landmarks(checked: CheckedFile) -> Description:
    from emotion.features.face_shape import align
    from emotion.features.landmarks import read_landmarks

    points = checked.file.on_clock(read_landmarks(checked.file))
    heights = replace(points, values=align(points.values).imag)  # smiles, brows and eyelids
    description = Description(heights, activity=heights, facts={"channels": "49 points"})
    if not points.valid.any():
        description.problems.append((DEAD, "no face in any frame"))
    return clock_facts(checked.file, description)


def phones(checked: CheckedFile) -> Description:
    from emotion.bottleneck.phones import Phones

    stream = checked.load(Phones())
    return Description(stream, facts={"classes": str(len(np.unique(stream.values[stream.valid])))})
