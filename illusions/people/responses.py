"""From the codes in a response column to clockwise and anticlockwise."""

import re

import pandas as pd

from illusions.people.fits import trend
from illusions.people.procedures import CCW, CW, MISSED
from stimuli.tables import is_blank

WORDS = {
    **dict.fromkeys((CW, "clockwise", "right"), CW),
    **dict.fromkeys((CCW, "acw", "anticlockwise", "counterclockwise", "left"), CCW),
}
_CLEAR_TREND = 3.0


def as_code(cell: str) -> str:
    """Give one spelling to a key: "['Left']" is "left", and "47.0" is "47"."""
    code = re.sub(r"^\[u?'([^']*)'\]$", r"\1", cell.strip()).casefold()
    code = re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", code)
    word = re.sub(r"[\s_-]", "", code)
    if is_blank(code) or word in (MISSED, "timeout", "noresponse"):
        return MISSED
    return word if word in WORDS else code


def interpret(trials: pd.DataFrame, cw: str | None, ccw: str | None) -> tuple[pd.Series, list[str]]:
    """Return cw, ccw or missed for each code in `response`, with notes on what was decided.

    Clockwise answers rise with tilt, so an observer's own answers show which way round the keys were.
    Swapping them cannot move the 50% point, which is the subjective vertical.
    """
    codes = trials["response"]
    meanings, named = _meanings(sorted(set(codes) - {MISSED}), cw, ccw)
    responses = codes.map(meanings).fillna(MISSED)
    notes = []
    if others := int((~codes.isin([*meanings, MISSED])).sum()):
        notes.append(f"Trials with other keys are counted as missed: {others}.")

    answered = trials.assign(clockwise=(responses == CW).astype(float))[responses != MISSED]
    columns = ["orientation", "clockwise"]
    centred = answered[columns] - answered.groupby(["observer", "delta"])[columns].transform("mean")
    trends = {
        observer: trend(own["orientation"], own["clockwise"])
        for observer, own in centred.groupby(answered["observer"])
    }
    swapped = [observer for observer, z in trends.items() if z < -_CLEAR_TREND]
    if named:
        notes += [
            f"{observer} had the keys the other way round, so they are swapped." for observer in swapped
        ]
    else:
        first, second = meanings
        if not swapped and max(trends.values()) < _CLEAR_TREND:
            raise ValueError(f"the answers do not show whether '{first}' or '{second}' is clockwise. Set cw.")
        if max(trends.values()) < _CLEAR_TREND:
            swapped = list(trends)
        for code, who in ((first, [name for name in trends if name not in swapped]), (second, swapped)):
            if who:
                notes.append(f"Judging by the answers, '{code}' is clockwise for {', '.join(map(str, who))}.")
    opposite = responses.map({CW: CCW, CCW: CW, MISSED: MISSED})
    return responses.mask(trials["observer"].isin(swapped), opposite), notes


def _meanings(codes: list[str], cw: str | None, ccw: str | None) -> tuple[dict[str, str], bool]:
    """Return what each code means, and whether that is known rather than a first guess."""
    if not codes:
        raise ValueError("no trial has an answer. Check that it is the column of responses.")
    listed = ", ".join(repr(code[:20]) for code in codes[:8])
    given = {as_code(str(code)): meaning for code, meaning in ((cw, CW), (ccw, CCW)) if code is not None}
    rest = [code for code in codes if code not in given]
    if cw is not None and ccw is not None and len(given) == 1:
        raise ValueError(f"cw and ccw are both '{cw}'. The responses are {listed}.")
    if len(rest) + len(given) > 2:
        for code in given.keys() - set(codes):
            raise ValueError(f"no response is '{code}'. Set cw and ccw to two of {listed}.")
    if len(given) == 2:
        return given, True
    if given and len(rest) <= 1:
        return given | dict.fromkeys(rest, CCW if cw is not None else CW), True
    if not given and set(codes) <= WORDS.keys():
        return WORDS, True
    if not given and len(codes) == 2:
        return {codes[0]: CW, codes[1]: CCW}, False
    raise ValueError(f"the responses are {listed}. Set cw and ccw to say which is which.")
