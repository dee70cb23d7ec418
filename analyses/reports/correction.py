"""The files and the printout that present a correction."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from analyses.cli import print_rows
from analyses.figures.correction import curves_figure, maps_figure, per_image_figure, training_figure
from analyses.output import Output
from analyses.reports.page import Section, render_page, settings_section
from illusions.correction.arms import ARMS, CORRECTED
from illusions.correction.conclusions import (
    FAILED,
    GONE,
    HIDDEN,
    NOTHING,
    REMOVED,
    UNMEASURABLE,
    WORSENING,
    conclude,
)
from illusions.verdicts import ALPHA

ROWS = {
    "repulsion": ("Repulsion, frozen decoder (°)", "+z.2f"),
    "repulsion_fresh_decoder": ("Repulsion, fresh decoder (°)", "+z.2f"),
    "decoding_error": ("Decoding error, frozen decoder (°)", ".2f"),
    "weight_change": ("Change in the weights", ".1%"),
    "ods": ("ODS", ".4f"),
    "on_contours": ("Response on annotated contours", ".3f"),
    "on_gradients": ("Response on other strong gradients", ".3f"),
    "separation": ("Contours against those gradients (AUC)", ".3f"),
}
TESTS = {
    "per_image_test": "F, over images",
    "across_seeds_test": "F, over seeds",
    "separation_test": "AUC, over images",
}
OUTCOMES = {
    NOTHING: "The near window shows no significant bias, so nothing was trained.",
    UNMEASURABLE: "The verdict is '{verdict_before}': no bias can be measured, so nothing was trained.",
    FAILED: (
        f"The correction must remove {REMOVED:.0%} of the bias and add at most {WORSENING:g}° of error. "
        "It did not, so no conclusion is drawn about contours. Try more --steps, or another --rate."
    ),
    HIDDEN: "The frozen decoder no longer shows the bias, but a freshly fitted one still finds it.",
    GONE: "The frozen decoder no longer shows the bias, and in most seeds nor does a freshly fitted one.",
}
METHOD = (
    "Both arms are fine-tuned under one frozen decoder, with the same steps, rate and loss. The corrected "
    "arm reports the centre inside surrounds at ±Δ, and the control single gratings in two phases. Curves "
    "are measured on new stimuli. Repulsion is the mean bias from 10° to 30°."
)


def save_correction(result: xr.Dataset, output: Output) -> None:
    summary = conclude(result)
    text, table, curves = _findings(summary), _table(summary), curves_figure(result)
    output.write_result(result)
    output.write_json("summary.json", summary | {"settings": result.attrs})
    output.write_figure(curves, "curves.png")
    sections = [Section(f"Outcome: {summary['outcome']}", [*text, METHOD], curves, table)]
    if trained := "arm" in result.dims:
        sections += [
            Section(
                "Contours",
                ["Each test is of control minus corrected."],
                per_image_figure(result),
                _tests(summary),
            ),
            Section("Each seed", table=_seeds(result)),
            Section("Training", figure=training_figure(result)),
            Section(
                "Maps", ["The middles of evenly spaced test images, for the first seed."], maps_figure(result)
            ),
        ]
    output.write_text(
        "report.html", render_page("Correcting the tilt illusion", [*sections, settings_section(result)])
    )
    for rows in [table, _tests(summary)] if trained else [table]:
        print_rows(rows)
    print(f"Outcome: {summary['outcome']}.", *text, f"Results are in {output.folder}", sep="\n")


def _findings(summary: Mapping[str, Any]) -> list[str]:
    text = [OUTCOMES[summary["outcome"]].format_map(summary)]
    if check := summary.get("check"):
        text.append(
            "It removed {share_removed:.0%}, and the error changed by {error_added:+.2f}°. A fresh decoder "
            "finds a significant bias in {seeds_with_fresh_bias} of {seeds} seeds.".format_map(check)
        )
    if summary["outcome"] in (HIDDEN, GONE):
        test, seeds = summary["per_image_test"], summary["across_seeds_test"]
        if not (test["p"] < ALPHA and (seeds is None or seeds["p"] < ALPHA)):
            text.append("The two arms' contour detection does not differ significantly.")
        else:
            text.append(f"The corrected arm finds contours {'worse' if test['mean'] > 0 else 'better'}.")
        if seeds is None:
            text.append("That is one pair of networks. More --seeds would show whether it is training noise.")
    return text


def _table(summary: Mapping[str, Any]) -> list[dict[str, str]]:
    return [
        {"": title}
        | {arm.capitalize(): format(value, form) for arm, value in summary[key].items() if value is not None}
        for key, (title, form) in ROWS.items()
        if key in summary
    ]


def _tests(summary: Mapping[str, Any]) -> list[dict[str, str]]:
    return [
        {
            "Control − corrected": title,
            "Mean [95% interval]": "{mean:+.4f} [{low:+.4f}, {high:+.4f}]".format(**test),
            "Test": "t({df}) = {t:.2f}, p = {p:.2g}".format(**test),
            "Cohen's d": f"{test['cohens_d']:.2f}",
        }
        for key, title in TESTS.items()
        if (test := summary[key])
    ]


def _seeds(result: xr.Dataset) -> list[dict[str, str]]:
    rows = []
    for seed in result["seed"].to_numpy():
        run = result.sel(seed=seed, window="near")
        biases = run["window_bias"].sel(arm=CORRECTED)
        row = {f"Corrected, {name} (°)": f"{biases.sel(decoder=name):+z.2f}" for name in ("frozen", "fresh")}
        rows.append(
            {"Seed": str(seed), **row} | {f"ODS, {arm}": f"{run['ods'].sel(arm=arm):.4f}" for arm in ARMS}
        )
    return rows
