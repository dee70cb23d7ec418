"""Measure a person's tilt illusion in a PsychoPy window."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from analyses.cli import Device, Seed, option, print_table, progress_bars, run
from analyses.process import keep_freed_memory

if TYPE_CHECKING:
    import pandas as pd

    from illusions.people.procedures import Design

ASSUMED = {"monitor_width": 53.0, "distance": 57.0, "gamma": 2.2}


def main(
    observer: Annotated[str, option("A name or code.", metavar="NAME")],
    method: Annotated[Literal["constant", "staircase"], option("How tilts are chosen.")] = "constant",
    deltas: Annotated[str, option("Surround tilts in degrees, each shown as +Δ and −Δ.")] = "10,20,40,70",
    trials: Annotated[int, option("For each signed Δ.")] = 72,
    limit: Annotated[float, option("The centre's largest tilt, degrees.")] = 8.0,
    levels: Annotated[int, option("Constant stimuli: number of tilts.")] = 9,
    step: Annotated[float, option("Staircases: smallest step, degrees.")] = 0.5,
    monitor_width: Annotated[float | None, option("Width of the picture, cm.", "assumes 53")] = None,
    distance: Annotated[float | None, option("Eye to screen, cm.", "assumes 57")] = None,
    gamma: Annotated[float | None, option("The monitor's; 1 if it is linear.", "assumes 2.2")] = None,
    screen: Annotated[int, option("Which screen to fill.")] = 0,
    radius: Annotated[float, option("The surround's, visual degrees; the centre has half.")] = 3.0,
    wavelength: Annotated[float, option("Visual degrees a cycle.")] = 0.75,
    surround_wavelength: Annotated[float | None, option("Visual degrees a cycle.", "the centre's")] = None,
    gap: Annotated[float, option("Grey ring around the centre, visual degrees.")] = 0.0,
    edge: Annotated[float, option("Width of soft edges, visual degrees.")] = 0.0,
    contrast: Annotated[float, option("From 0 to 1.")] = 1.0,
    surround_contrast: Annotated[float | None, option("From 0 to 1.", "the centre's")] = None,
    fixation: Annotated[float, option("Seconds before each stimulus.")] = 0.5,
    duration: Annotated[float, option("Seconds of stimulus; 0 is until the answer.")] = 0.2,
    timeout: Annotated[float, option("Seconds from onset until a trial is missed.")] = 5.0,
    practice: Annotated[int, option("Trials with feedback, not recorded.", min=0, max=1000)] = 8,
    break_every: Annotated[int, option("Trials between breaks; 0 for none.", min=0)] = 96,
    simulate: Annotated[
        float | None, option("No window: simulate an observer with this bias.", metavar="DEGREES")
    ] = None,
    model: Annotated[str | None, option("No window: a network takes the trials.", metavar="M")] = None,
    layer: Annotated[str | None, option("Where to read the network.", "its own default")] = None,
    noise: Annotated[float, option("The network's internal noise: a deviation, in degrees.")] = 1.5,
    device: Device = None,
    seed: Seed = 0,
    out: Annotated[Path | None, option("The run's folder.", "results/experiment/NAME", metavar="DIR")] = None,
) -> None:
    """Measure a person's tilt illusion in a PsychoPy window.

    The left and right arrows answer anticlockwise and clockwise. Escape stops, and the same command
    continues from the next trial. Recorded trials are never replaced.

    \b
    Example:
      python -m analyses.experiment --observer S01 --monitor-width 60 --distance 70 --gamma 2.2
    """
    from illusions.people.procedures import Design
    from illusions.people.record import MODEL, SIMULATED
    from illusions.people.run import run_trials
    from illusions.people.simulated import SimulatedObserver

    if model and simulate is not None:
        raise ValueError("Give --model or --simulate, not both.")
    if layer and not model:
        raise ValueError("--layer is for a network. Name one with --model.")
    design = Design(method, _numbers(deltas), trials, limit, levels, step, seed=seed)
    name = (MODEL if model else "" if simulate is None else SIMULATED) + observer
    folder = out or Path("results", "experiment", re.sub(r"[^\w-]", "_", name))
    stimulus = {"radius": radius, "wavelength": wavelength, "gap": gap, "edge": edge, "contrast": contrast}
    stimulus |= _given(surround_wavelength=surround_wavelength, surround_contrast=surround_contrast)
    if model:
        table = _run_network(design, name, folder, stimulus, model, layer, noise, device)
    elif simulate is not None:
        responder = SimulatedObserver(simulate, lapse=0.02, seed=seed)
        table = run_trials(design, responder, name, folder, {"simulated_bias": simulate})
    else:
        from illusions.people.window import Presentation

        measured = _given(monitor_width=monitor_width, distance=distance, gamma=gamma)
        timed = partial(Presentation, fixation=fixation, duration=duration, timeout=timeout)
        table = _run_person(design, name, folder, stimulus, measured, timed, practice, break_every, screen)
    _summarise(table, design.total, folder)


def _run_network(
    design: "Design",
    observer: str,
    folder: Path,
    degrees: dict[str, float],
    model: str,
    layer: str | None,
    noise: float,
    device: str | None,
) -> "pd.DataFrame":
    """A network has no viewing distance: it sees the person's stimulus, scaled to the design's radius."""
    from illusions.people.network import NetworkParticipant
    from illusions.people.run import run_trials
    from stimuli.gratings import LENGTHS

    if not degrees["radius"] > 0:
        raise ValueError(f"radius must be more than 0, not {degrees['radius']:g}.")
    keep_freed_memory()
    scale = design.stimulus.radius / degrees["radius"]
    pixels = {name: value * (scale if name in LENGTHS else 1) for name, value in degrees.items()}
    design = replace(design, stimulus=replace(design.stimulus, **pixels))
    network = NetworkParticipant(model, design.stimulus, noise, layer, design.seed, device)
    print(f"{observer} is {model}, read at {network.settings['layer']}, with {noise:g}° of internal noise.")
    with progress_bars() as progress:
        return run_trials(design, network, observer, folder, network.settings, partial(progress, "Trials"))


def _run_person(
    design: "Design",
    observer: str,
    folder: Path,
    degrees: dict[str, float],
    measured: dict[str, float],
    timed: Callable[..., Any],
    practice_trials: int,
    break_every: int,
    screen: int,
) -> "pd.DataFrame":
    from illusions.people.procedures import practice
    from illusions.people.run import run_trials
    from illusions.people.window import Participant, screen_size
    from stimuli.monitor import Monitor

    setup = ASSUMED | measured
    monitor = Monitor(setup["monitor_width"], setup["distance"], screen_size(screen)[0])
    grating, size = monitor.fit_canvas(delta=0, orientation=0, **degrees)
    design, presentation = replace(design, stimulus=grating), timed(size, setup["gamma"])
    assumed = ", ".join(
        f"--{name.replace('_', '-')} {setup[name]:g}" for name in setup if name not in measured
    )
    notice = (
        assumed and f"For the experimenter: assuming {assumed}. Measure these for true sizes and contrasts."
    )
    participant = Participant(presentation, practice(design, practice_trials), break_every, screen, notice)
    settings = {"monitor": asdict(monitor), "degrees": degrees, "presentation": asdict(presentation)}
    with closing(participant):
        return run_trials(design, participant, observer, folder, settings, participant.before_trial)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(sorted(float(part) for part in text.split(",")))
    except ValueError:
        raise ValueError(
            f"--deltas must be numbers with commas between, as in 15,75, not '{text}'."
        ) from None


def _given(**options: float | None) -> dict[str, float]:
    return {name: value for name, value in options.items() if value is not None}


def _summarise(table: "pd.DataFrame", total: int, folder: Path) -> None:
    from illusions.people.procedures import CCW, CW, MISSED
    from illusions.people.record import TRIALS

    rows = [
        [f"{delta:+g}°", *(str((responses == kind).sum()) for kind in (CW, CCW, MISSED))]
        for delta, responses in table.groupby("delta")["response"]
    ]
    if rows:
        print_table(["Surround", "Clockwise", "Anticlockwise", "Missed"], rows)
    state = "The run is complete." if len(table) == total else "Stopped: the same command continues it."
    print(f"{len(table)} of {total} trials are in {folder / TRIALS}. {state}")


if __name__ == "__main__":
    run(main)
