"""A person at a PsychoPy window, as a responder."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from illusions.people.procedures import CCW, CW, MISSED
from illusions.people.run import Answer, Stopped
from stimuli.gratings import Grating, render, to_grey_levels

DEBIAN_PACKAGES = "libgl1 libglx-mesa0 libgl1-mesa-dri libglu1-mesa libfontconfig1"
KEYS = {"left": CCW, "right": CW}
_FLIP_LEAD = 0.004  # Seconds by which a flip is asked for early, to catch the refresh that is due.


@dataclass(frozen=True)
class Presentation:
    """How each stimulus is shown. Times are in seconds."""

    size: int
    """Side of the canvas in screen pixels."""
    gamma: float = 2.2
    fixation: float = 0.5
    duration: float = 0.2
    """0 leaves the stimulus up until the answer."""
    timeout: float = 5.0
    """From stimulus onset. A trial with no answer by then is missed."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.gamma <= 4:
            raise ValueError(f"gamma must be from 0.5 to 4, not {self.gamma:g}.")
        if not 0 <= self.fixation <= 60:
            raise ValueError(f"fixation must be from 0 to 60 seconds, not {self.fixation:g}.")
        if not 0 <= self.duration < self.timeout < math.inf:
            raise ValueError(
                f"duration must be 0 or more and under the timeout of {self.timeout:g} seconds, "
                f"not {self.duration:g}."
            )

    def colours(self, luminance: Any) -> Any:
        """Turn luminance in [0, 1] into PsychoPy's −1 to 1, undoing the monitor's gamma."""
        return to_grey_levels(np.power(luminance, 1 / self.gamma)) / 127.5 - 1


def screen_size(screen: int = 0) -> tuple[int, int]:
    """Return a screen's width and height in pixels, or say what is missing for an experiment."""
    if find_spec("psychopy") is None:
        raise ImportError("Experiments need PsychoPy. On Python 3.12, run: pip install '.[people]'")
    with _needs_display():
        import pyglet

        screens = pyglet.canvas.get_display().get_screens()
    if not 0 <= screen < len(screens):
        raise ValueError(f"screen must be from 0 to {len(screens) - 1} on this computer, not {screen}.")
    return screens[screen].width, screens[screen].height


class Participant:
    """Fills a screen from the first trial until `close`. Pass `before_trial` to `run_trials` as well."""

    def __init__(
        self,
        presentation: Presentation,
        practice: Iterable[Grating] = (),
        break_every: int = 100,
        screen: int = 0,
        notice: str = "",
    ) -> None:
        self._screen_size = np.array(screen_size(screen))
        if presentation.size > self._screen_size.min():
            raise ValueError(
                f"The stimulus is {presentation.size} px across, and the screen only "
                f"{self._screen_size.min()}. Use a smaller radius or sit closer."
            )
        self._presentation, self._practice = presentation, list(practice)
        self._break_every, self._screen, self._notice = break_every, screen, notice
        self._instructed = self._escaped = False

    def before_trial(self, done: int, total: int) -> None:
        """Give instructions, practice and breaks when they are due."""
        if not self._instructed:
            self._instructed = True
            if self._notice:
                self._say(self._notice)
            self._say(
                "Look at the dot. Stripes will appear in its place.\n\n"
                "Judge only the stripes in the CENTRE.\nWhich way does their top lean?\n\n"
                "LEFT arrow: anticlockwise\nRIGHT arrow: clockwise\n\n"
                "Guess if you are not sure.\nEscape stops, and keeps your answers."
                + (f"\n\nYou have done {done} of {total} trials." if done else "")
            )
            if self._practice and not done:
                self._practise()
        elif self._break_every and done % self._break_every == 0:
            self._say(f"Take a break. You have done {done} of {total} trials.")

    def __call__(self, grating: Grating) -> Answer:
        shown, window = self._presentation, self._window
        self._dot.draw()
        window.flip()
        fixated = time.perf_counter()
        # PsychoPy puts row 0 at the bottom, which would mirror every tilt.
        self._image.image = shown.colours(render(grating, shown.size))[::-1]
        self._wait((), until=fixated + shown.fixation)

        self._image.draw()
        window.flip()
        self._poll()  # Keys pressed before onset are not answers.
        onset = time.perf_counter()
        deadline = onset + shown.timeout
        end = onset + shown.duration - _FLIP_LEAD if shown.duration else deadline
        press = self._wait(list(KEYS), until=end)
        if shown.duration:
            time.sleep(max(end - time.perf_counter(), 0))
        window.flip()
        duration = round(time.perf_counter() - onset, 4)
        press = press or self._wait(list(KEYS), until=deadline)

        now = datetime.now().astimezone().isoformat(timespec="seconds")
        if press is None:
            return Answer(MISSED, None, duration, now)
        key, pressed = press
        return Answer(KEYS[key], round(pressed - onset, 4), duration, now)

    def close(self) -> None:
        if "_window" in vars(self):
            self._window.close()

    def _practise(self) -> None:
        for grating in self._practice:
            expected, side = (CW, "right") if grating.orientation > 0 else (CCW, "left")
            right = self(grating).response == expected
            self._show("Correct" if right else f"That one leaned to the {side}")
            self._wait((), until=time.perf_counter() + (0.4 if right else 1.2))
        self._say(
            "That was the practice. From now on there are stripes around the centre too, "
            "and you are not told the answer."
        )

    def _say(self, text: str) -> None:
        self._show(f"{text}\n\nPress SPACE to go on.")
        self._wait(["space"], until=math.inf)

    def _show(self, text: str) -> None:
        from psychopy import visual

        visual.TextStim(self._window, text, units="height", height=0.035, wrapWidth=1.1, color=-1).draw()
        self._window.flip()

    def _wait(self, keys: Sequence[str], until: float) -> tuple[str, float] | None:
        """Return the first of `keys` to be pressed, and when. An answer given just before Escape counts."""
        while not self._escaped:
            for key in self._poll():
                if key in keys:
                    return key, time.perf_counter()
            if time.perf_counter() >= until and not self._escaped:
                return None
            time.sleep(0.001)
        raise Stopped

    def _poll(self) -> list[str]:
        from psychopy import event

        keys = event.getKeys()
        self._escaped |= "escape" in keys
        return keys

    @cached_property
    def _window(self) -> Any:
        with _needs_display():
            from psychopy import logging

            logging.console.setLevel(logging.ERROR)
            from psychopy import visual

            window = visual.Window(
                self._screen_size,
                screen=self._screen,
                fullscr=True,
                allowGUI=False,
                color=[float(self._presentation.colours(0.5))] * 3,
                winType="pyglet",
                checkTiming=False,
            )
        window.mouseVisible = False
        return window

    @cached_property
    def _image(self) -> Any:
        """The canvas, pixel for pixel: half a pixel off centre where it would otherwise straddle them."""
        from psychopy import visual

        size, pixel = self._presentation.size, 2 / self._screen_size
        position = (self._screen_size - size) % 2 / 2 * pixel
        return visual.ImageStim(
            self._window, units="norm", size=size * pixel, pos=position, interpolate=False
        )

    @cached_property
    def _dot(self) -> Any:
        from psychopy import visual

        return visual.Circle(self._window, radius=0.004, units="height", fillColor="black", lineColor=None)


@contextmanager
def _needs_display() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The windowing libraries' errors have no common class.
        raise OSError(
            f"PsychoPy cannot open a window ({error}). Run this on a desktop with OpenGL. On Debian, install "
            f"{DEBIAN_PACKAGES}; without a display, also xvfb and xauth, and start it with xvfb-run."
        ) from error
