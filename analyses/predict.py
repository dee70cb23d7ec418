"""Turn photos into contour maps, and EM volumes into membrane or synapse probabilities."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option

from analyses.cli import Device, Out, Overwrite, Scheduler, Sections, run, section_span
from analyses.output import Output
from analyses.process import keep_freed_memory


def main(
    inputs: Annotated[list[str], Argument(metavar="FILES…", help="Photos or folders of them, or volumes.")],
    model: Annotated[str, Option(metavar="M", help="A shipped name or a checkpoint.")] = "gammanet-mini",
    nms: Annotated[bool, Option("--nms", help="Thin the contours by non-maximum suppression.")] = False,
    timesteps: Annotated[bool, Option("--timesteps", help="Also draw a γ-Net's every timestep.")] = False,
    megapixels: Annotated[
        float | None,
        Option(min=0.001, max=16, help="Larger photos are shrunk for the model.", show_default="1"),
    ] = None,
    sections: Sections = None,
    exact: Annotated[bool, Option("--exact", help="Classify even clear background, for synapses.")] = False,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict what the model was trained to find. An interrupted run continues when repeated.

    A photo gives NAME.png, with bright contours on black. A volume (a folder of sections, TIFF, HDF5 or Zarr)
    gives probabilities under the same name and format.

    \b
    Examples:
      python -m analyses.predict holiday.jpg more_photos/ --nms
      python -m analyses.predict --model vesicle stack.tif
    """
    from decoders.fingerprint import weights_hash
    from networks.devices import pick_device
    from networks.loading import load_model
    from networks.models.network import Network
    from networks.tasks.contours.prediction import check_predictor

    keep_freed_memory()
    network = load_model(model)
    if not isinstance(network, Network):
        raise ValueError(
            f"{model} predicts nothing. Use a network trained on contours, membranes or synapses."
        )
    for_photos = {"nms": nms, "timesteps": timesteps, "megapixels": megapixels}
    for_volumes = {"sections": sections, "exact": exact, "scheduler": scheduler}
    for name, value in (for_volumes if network.task == "contours" else for_photos).items():
        if value:
            raise ValueError(f"--{name} does not apply to {model}, which finds {network.task}.")
    weights = weights_hash(network)

    def claim(settings: Mapping[str, Any], made_from: Mapping[str, str]) -> Output:
        covers = {name: [source] for name, source in made_from.items()}
        return Output(out, "predict", {"weights": weights, **settings}, covers, overwrite, covers)

    if network.task == "contours":
        from analyses.predicting.photos import predict_photos

        check_predictor(network, model, timesteps).to(pick_device(device))
        predict_photos(network, inputs, claim, nms, timesteps, megapixels or 1.0)
    else:
        from analyses.predicting.volumes import predict_volumes

        predict_volumes(network, inputs, claim, section_span(sections), exact, device, scheduler)


if __name__ == "__main__":
    run(main)
