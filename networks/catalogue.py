"""The names of what ships with the package. Imports nothing heavy."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

WEIGHTS = Path(__file__).parent / "weights"
RECIPES = Path(__file__).parent / "recipes"

MODELS = {
    "gammanet-mini": "A narrow γ-Net, trained on BSDS500 contours",
    "bdcn-mini": "A narrow BDCN, trained on the same: the feedforward comparison",
    "gammanet": "The γ-Net at paper size, on ImageNet VGG16, which is fetched on first use",
    "bdcn": "The BDCN at paper size, on the same",
    "gammanet-em": "The γ-Net for membranes, trained on SNEMI3D",
    "unet-em": "The U-Net of Lee et al. 2017 in 2D, trained on the same",
    "vesicle": "VESICLE-CNN-2, trained on fly synapses (non-commercial data)",
    "circuit": "The circuit of Mély et al. 2018, driven from pixels: the positive control",
    "energy": "Oriented filters with no interactions: the null",
}


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def nearest(name: str, known: Iterable[str]) -> str:
    """The known names most like a mistaken one, for an error message."""
    return ", ".join(get_close_matches(name, list(known), n=4, cutoff=0))
