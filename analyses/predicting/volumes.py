"""Probabilities for each volume, and for synapses their table and a picture."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from analyses.cli import progress_bars
from analyses.cluster import job_map
from analyses.figures.overlay import overlay_figure
from analyses.output import Output
from decoders.fingerprint import weights_hash
from decoders.threads import threaded_map
from networks.devices import pick_device
from networks.models.network import Network
from networks.tasks.protocol import digest as data_digest
from networks.tasks.synapses.objects import Detection, find_synapses
from networks.volumes.prediction import predict_volume
from networks.volumes.reading import Volume, open_volume
from networks.volumes.writing import probabilities_name, record_name, write_volume


def predict_volumes(
    network: Network,
    inputs: Sequence[str],
    claim: Callable[..., Output],
    span: slice,
    exact: bool,
    device: str | None,
    scheduler: str | None,
) -> None:
    """`claim(settings, made_from)` gives the output folder, from the input of each file's name."""
    volumes = [open_volume(name).part(span) for name in inputs]
    names = [probabilities_name(volume) for volume in volumes]
    if len({Path(name).stem.casefold() for name in names}) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
    endings = ("-synapses.csv", "-overlay.png") if network.task == "synapses" else ()
    files = [[name, *(Path(name).stem + ending for ending in endings)] for name in names]
    written = {
        name: f"{volume.path.resolve()}:{volume.dataset}"
        for volume, each in zip(volumes, files, strict=True)
        for name in [*each, record_name(each[0])]
    }
    weights = weights_hash(network)
    output = claim({"sections": span, "exact": exact}, written)
    output.refuse_replacing((volume.path for volume in volumes), written)

    with job_map(scheduler) as run_jobs, progress_bars() as progress:
        for volume, (name, *extras) in zip(volumes, files, strict=True):
            source = data_digest(volume)
            if output.is_done(name, source) and all((output.folder / each).exists() for each in extras):
                continue
            work = output.folder / f".sections-{source[:8]}{weights[:8]}"
            on_cores = not scheduler and pick_device(device).type == "cpu"
            with threaded_map(len(volume)) if on_cores else nullcontext(run_jobs) as run_all:
                found = predict_volume(
                    network, volume, work, exact=exact, device=device, map=run_all, progress=progress
                )
            if extras:
                _write_synapses(
                    Detection(**network.provenance.get("detection", {})), volume, found, output, *extras
                )
            record = {
                "first_section": volume.first,
                "weights": weights,
                "exact": exact,
                "version": version("askew"),
            }
            output.write_json(record_name(name), record)
            with output.writing(name, source) as path:
                write_volume(found, path)
            shutil.rmtree(work)
    print(f"Wrote {', '.join(written)} in {output.folder}")


def _write_synapses(
    detection: Detection, volume: Volume, found: Volume, output: Output, table: str, picture: str
) -> None:
    synapses = pd.DataFrame(find_synapses(found, detection))
    synapses["section"] += volume.first
    output.write_table(table, synapses.round(3))
    output.write_figure(overlay_figure(volume, found, synapses, detection.threshold), picture)
    print(f"{volume.path.name}: {len(synapses)} synapses, with {detection}")
