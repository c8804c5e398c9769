"""Simulate a person in conversation from each clip of a GRID speaker, who sits still and frontal.

A clip is played back and forth into turns and silences. Its head is then put on a rough solid
shape that turns, nods and smiles in both, and is filmed by a poor camera.

"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from framescore.files import write_text
from framescore.media.face_detector import EYES, MOUTH, FaceDetector, side_of
from framescore.media.video import Video, write_video
from framescore.stream import stretches

GRID_RATE = 25
SECONDS = 14
# Places are in face heights from the tip of the nose, on a canvas that reaches this far each way.
REACH = 0.9
SHAKEN_SHARE = 0.3
MAP_POINTS = 56
MOUTH_Y = 0.18
AXIS = ((np.arange(MAP_POINTS, dtype=np.float32) + 0.5) / MAP_POINTS * 2 - 1) * REACH


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def retime(
    first: float, last: float, count: int, rate: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The place in the clip to show in each frame, and whether that is within a turn.

    Args:
        first: The clip's frame at which speech begins; ``last`` likewise.
        count: The clip's frames.
        rate: Frames a second of the result.
    """
    places, speaking = [rng.uniform(first, last)], [False]
    tempo = rng.uniform(0.75, 1.25)

    def play(to: float, speed: float, is_turn: bool, most_seconds: float = np.inf) -> None:
        step = speed * GRID_RATE / rate * (1 if to > places[-1] else -1)
        run = np.arange(places[-1], to, step)[: int(min(most_seconds, SECONDS) * rate) + 1] + step
        places.extend(run)
        speaking.extend([is_turn] * len(run))

    def wander(low: float, high: float, speed: float, seconds: float, is_turn: bool) -> None:
        stop = len(places) + seconds * rate
        while len(places) < stop:
            ends = (
                (low, (2 * low + high) / 3)
                if places[-1] > (low + high) / 2
                else ((low + 2 * high) / 3, high)
            )
            play(rng.uniform(*ends), speed, is_turn, (stop - len(places)) / rate)

    is_turn = rng.random() < 0.5
    while len(places) < SECONDS * rate:
        seconds = log_uniform(rng, 0.8, 9)
        if is_turn:
            play(np.clip(places[-1], first, last), 1, False)
            while seconds > 0:  # phrases, with the short pauses that belong to a turn
                wander(first, last, tempo, min(seconds, phrase := rng.uniform(0.7, 3)), True)
                if (seconds := seconds - phrase) > 0:
                    wander(first, last, 0.05, rng.uniform(0.1, 0.6), True)
        elif rng.random() < 0.3:  # lips that part, close or stay open, too slowly for speech
            wander(first, last, log_uniform(rng, 0.01, 0.1), seconds, False)
        else:
            is_early = first > 12 and rng.random() < 0.5
            low, high = (1, first - 7) if is_early else (min(last + 5, count - 6), count - 2)
            play(first if is_early else last, tempo, True)
            play(high if is_early else low, 1, False)
            wander(low, high, rng.uniform(0.2, 0.8), seconds, False)
        is_turn = not is_turn
    frames = SECONDS * rate
    return np.clip(places[:frames], 0, count - 1.001), np.array(speaking[:frames])


class Motions:
    """Random curves in time, ``(frames,)``, of the kinds that people make."""

    def __init__(self, rate: int, rng: Generator) -> None:
        self.rate, self.rng, self.times = rate, rng, np.arange(SECONDS * rate) / rate

    def sway(self, seconds: float) -> np.ndarray:
        curve = gaussian_filter1d(self.rng.normal(size=len(self.times)), seconds * self.rate)
        return (curve - curve.mean()) / curve.std()

    def steps(self, every_seconds: float) -> np.ndarray:
        """From one level in [-1, 1] to the next, each change taking up to a second."""
        level = self.rng.uniform(-1, 1)
        curve = np.full(len(self.times), level)
        for at in np.sort(self.rng.uniform(0, SECONDS, self.rng.poisson(SECONDS / every_seconds))):
            previous, level = level, self.rng.uniform(-1, 1)
            ramp = np.tanh((self.times - at) / self.rng.uniform(0.1, 0.4))
            curve += (level - previous) * (1 + ramp) / 2
        return curve

    def shake(self) -> np.ndarray:
        """A swing that never stops, and is the smaller the faster it is."""
        hertz = log_uniform(self.rng, 0.5, 4)
        return np.sin(2 * np.pi * hertz * self.times + self.sway(1)) / max(1, hertz)

    def bursts(self, every_seconds: float) -> np.ndarray:
        """Nods or shakes, at the pace of syllables too."""
        curve = np.zeros(len(self.times))
        for at in self.rng.uniform(0, SECONDS, self.rng.poisson(SECONDS / every_seconds)):
            envelope = np.exp(-(((self.times - at) / log_uniform(self.rng, 0.2, 1.5)) ** 2))
            hertz = log_uniform(self.rng, 1, 5)
            curve += envelope * np.sin(2 * np.pi * hertz * (self.times - at)) / hertz
        return curve


def bump(
    x: np.ndarray, y: np.ndarray, at: tuple[float, float], size: tuple[float, float]
) -> np.ndarray:
    return np.exp(-(((x - at[0]) / size[0]) ** 2) - ((y - at[1]) / size[1]) ** 2)


class Head:
    """A half ellipsoid with a nose and lips, which says where each point of a view comes from."""

    def __init__(self, rng: Generator) -> None:
        x, y = np.meshgrid(AXIS, AXIS)
        skull = np.sqrt(
            np.maximum(0, 1 - (x / 0.44) ** 2 - ((y + 0.1) / rng.uniform(0.65, 1)) ** 2)
        )
        self.depth = (
            rng.uniform(0.3, 0.45) * skull
            + rng.uniform(0.08, 0.16) * bump(x, y, (0, 0), (0.07, 0.12))
            + rng.uniform(0.01, 0.05) * bump(x, y, (0, MOUTH_Y), (0.13, 0.07))
        )

    def sources(self, yaw: float, pitch: float, smile: float, pout: float) -> np.ndarray:
        """The frontal place that is seen at each point of the canvas, ``(points, points, 2)``."""
        # Each row is turned on its own. Setting the rows end to end inverts them all in one call.
        flip = 1 if yaw >= 0 else -1
        turned = AXIS * np.cos(yaw) + (self.depth - 0.15) * np.sin(abs(yaw))
        turned[:, [0, -1]] = -2, 2
        apart = 10 * np.arange(MAP_POINTS)[:, None]
        known = (np.maximum.accumulate(turned, axis=1) + apart).ravel()
        wanted = flip * AXIS + apart
        x = flip * np.interp(wanted, known, np.tile(AXIS, MAP_POINTS))
        y = AXIS[:, None] - np.interp(wanted, known, self.depth.ravel()) * np.sin(pitch)
        corners = bump(np.abs(x), y, (0.16, MOUTH_Y - 0.03), (0.13, 0.13))
        lips = bump(x, y, (0, MOUTH_Y + 0.04), (0.16, 0.08))
        x = x - smile * 0.04 * np.tanh(x / 0.08) * corners
        return np.dstack([x, y + smile * 0.035 * corners + pout * 0.02 * lips]).astype(np.float32)


def texture(pixels: int, rng: Generator) -> np.ndarray:
    cells = rng.integers(2, 24)
    coarse = rng.uniform(30, 220) + rng.normal(size=(cells, cells, 1)) * log_uniform(rng, 3, 60)
    tinted = (coarse + rng.normal(0, 12, 3)).astype(np.float32)
    return cv2.resize(tinted, (pixels, pixels), interpolation=cv2.INTER_CUBIC)


def cut_out(frames: list[np.ndarray], face: np.ndarray, pixels: int) -> np.ndarray:
    """The canvas around the face in each frame, with the blue screen clear: RGBA from 0 to 255."""
    nose, side = (face[EYES].mean() + face[MOUTH].mean()) / 2, 2 * REACH * side_of(face)
    cuts = []
    for frame in frames:
        cut = cv2.getRectSubPix(frame, (int(side), int(side)), (nose.real, nose.imag))
        cut = cv2.resize(cut, (pixels, pixels), interpolation=cv2.INTER_AREA).astype(np.float32)
        cuts.append(
            np.dstack([cut[..., ::-1], np.clip((110 - cut[..., 0] + cut[..., 2]) / 50, 0, 1)])
        )
    return np.array(cuts)


def film(
    clip: np.ndarray, places: np.ndarray, speaking: np.ndarray, rate: int, rng: Generator
) -> Iterator[np.ndarray]:
    """Yield the RGB frames of a restless head that shows these places of a cut-out clip."""
    pixels, motions, head = clip.shape[1], Motions(rate, rng), Head(rng)
    unit, size, middle = pixels / (2 * REACH), (pixels, pixels), (pixels - 1) / 2

    def restless(step: float, burst: float, sway: float) -> np.ndarray:
        gains = liveliness * rng.uniform(0.3, 1.3, 4) * [step, burst, sway, sway / 12]
        curve = gains @ [motions.steps(3), motions.bursts(5), motions.sway(0.4), motions.sway(0.06)]
        return np.interp(clock, np.arange(len(curve)), curve)

    # Most people move less while they listen, so their motions then run slowly.
    clock = gaussian_filter1d(
        np.where(speaking, 1, min(1, log_uniform(rng, 0.2, 1.6))), rate / 3
    ).cumsum()
    liveliness = log_uniform(rng, 0.2, 1.6)
    yaws = np.clip(rng.uniform(-0.8, 0.8) + restless(0.7, 0.12, 0.05), -1.1, 1.1)
    pitches = np.clip(rng.normal(0, 0.1) + restless(0.2, 0.25, 0.05), -0.5, 0.5)
    rolls = rng.normal(0, 0.1) + restless(0.15, 0.04, 0.03)
    shifts = restless(0.1, 0.02, 0.03) + 1j * (restless(0.06, 0.04, 0.02) + 0.2 * pitches)
    zooms = 0.9 * np.exp(restless(0.08, 0, 0.02))
    if rng.random() < SHAKEN_SHARE:  # as a picture that is waved about, or by a hand-held camera
        vigour = log_uniform(rng, 0.3, 1.5) * rng.uniform(0, 1, 5)
        shifts = shifts + 0.2 * (vigour[0] * motions.shake() + 1j * vigour[1] * motions.shake())
        rolls, zooms = (
            rolls + 0.2 * vigour[2] * motions.shake(),
            zooms * np.exp(0.1 * vigour[3] * motions.shake()),
        )
        pitches = pitches + 0.3 * vigour[4] * motions.shake()
    smiles = rng.uniform(0, 1.3) * (np.maximum(motions.steps(2.5), -0.2) + 0.1 * motions.sway(0.2))
    pouts = rng.uniform(0, 1) * motions.steps(2)
    hands = 2.0 * motions.steps(1.2) + 1j * (0.95 + 0.6 * motions.steps(1.2) + (rng.random() < 0.7))

    x, y = np.meshgrid(*[np.linspace(-REACH, REACH, pixels, dtype=np.float32)] * 2)
    outline = np.hypot(x / 0.5, (y + 0.2) / rng.uniform(0.64, 0.72))
    neck_row = int(middle + 0.5 * unit)
    body = clip[0][np.maximum(np.arange(pixels), neck_row)]
    body[..., 3] *= y > 0.1
    wall, skin = texture(pixels, rng), texture(pixels, rng)
    heads = clip.copy()
    heads[..., 3] *= np.clip((1 - outline) / 0.05, 0, 1)
    # Blotches and side light stand in for other faces: beards, wrinkles, shadows.
    shading = np.exp(rng.normal(0, 0.5) * x) * (texture(pixels, rng).mean(2).clip(40) / 128) ** 0.4
    heads[..., :3] *= shading[..., None]
    stretch = np.exp(rng.normal(0, 0.07, 2)).astype(np.float32) * unit
    tones = (
        255 * np.linspace(0, 1, 256) ** log_uniform(rng, 0.6, 1.8) * rng.uniform(0.4, 1)
    ).astype("u1")
    grain = (
        rng.normal(0, log_uniform(rng, 0.1, 3), (2 * pixels, 2 * pixels, 1))
        .astype("f4")
        .repeat(3, 2)
    )
    blur, is_mirrored = log_uniform(rng, 0.3, 1), rng.random() < 0.5

    def over(below: np.ndarray, layer: np.ndarray, gain: complex, shift: complex) -> np.ndarray:
        origin = middle * (1 + 1j) * (1 - gain) + shift * unit
        matrix = np.array(
            [[gain.real, -gain.imag, origin.real], [gain.imag, gain.real, origin.imag]]
        )
        layer = cv2.warpAffine(layer, matrix, size)
        alpha = layer[..., 3].copy()
        return cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), below, alpha, 1 - alpha)

    hand = np.dstack([skin, np.clip((1 - np.hypot(x / 0.2, y / 0.35)) / 0.2, 0, 1)])
    for index, place in enumerate(places):
        early, share = int(place), place % 1
        shown = cv2.addWeighted(heads[early], 1 - share, heads[early + 1], share, 0)
        sources = head.sources(yaws[index], pitches[index], smiles[index], pouts[index])
        sources = cv2.resize(sources * stretch + np.float32(middle), size)
        turned = cv2.remap(shown, sources, None, cv2.INTER_LINEAR)
        picture = over(wall, body, 1.1 * zooms[index] + 0j, 0.6 * shifts[index])
        picture = over(picture, turned, zooms[index] * np.exp(1j * rolls[index]), shifts[index])
        if hands[index].imag < 1.2:
            picture = over(picture, hand, 1 + 0j, hands[index])
        top, left = rng.integers(pixels, size=2)
        picture = (
            cv2.GaussianBlur(picture, (5, 5), blur)
            + grain[top : top + pixels, left : left + pixels]
        )
        yield cv2.LUT(cv2.convertScaleAbs(picture[:, ::-1] if is_mirrored else picture), tones)


def simulate(
    clip: Path, alignment: Path, out: Path, detector: FaceDetector, rng: Generator
) -> bool:
    """Write one clip's video and turns, unless the clip is one of GRID's damaged ones."""
    words = [line.split() for line in alignment.read_text().splitlines() if "sil" not in line]
    first, last = int(words[0][0]) / 1000, int(words[-1][1]) / 1000
    frames = [f for f in Video.open(clip).frames(pixels="bgr24") if f is not None]
    faces = detector.scan(frames[0], 0.5)
    if len(faces) != 1 or len(frames) < 74 or last > 68:
        return False
    rate = int(rng.choice([15, 24, 25, 30], p=[0.1, 0.25, 0.35, 0.3]))
    places, speaking = retime(first, last, len(frames), rate, rng)
    pictures = film(
        cut_out(frames, faces[0], 2 * int(log_uniform(rng, 40, 100))), places, speaking, rate, rng
    )
    write_video(out.with_suffix(".mp4"), pictures, rate, crf=int(rng.integers(10, 29)))
    turns = "".join(f"{a:.3f},{b:.3f}\n" for a, b in stretches(speaking) / rate)
    write_text(out.with_suffix(".csv"), "start,end\n" + turns)
    return True
