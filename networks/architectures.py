"""The trainable architectures. A new one is added to the two tables here."""

from typing import Annotated

import torch
from pydantic import Field

from networks.models.bdcn import BDCN, BDCNArchitecture
from networks.models.gammanet import GammaNet, GammaNetArchitecture
from networks.models.network import Network, Preprocessing
from networks.models.unet import UNet, UNetArchitecture
from networks.models.vesicle import Vesicle, VesicleArchitecture

Architecture = Annotated[
    GammaNetArchitecture | BDCNArchitecture | UNetArchitecture | VesicleArchitecture,
    Field(discriminator="kind"),
]
NETWORKS: dict[str, type[Network]] = {"gammanet": GammaNet, "bdcn": BDCN, "unet": UNet, "vesicle": Vesicle}


def build(architecture: Architecture, preprocessing: Preprocessing, seed: int = 0) -> Network:
    """A network with fresh weights. Torch's global random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = NETWORKS[architecture.kind](architecture, preprocessing)
    return network.to(memory_format=torch.channels_last)
