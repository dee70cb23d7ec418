"""The tasks that a recipe can name. A new one is added to the tables here."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from networks.tasks.contours.task import ContourSettings, ContourTask, ContourTests
from networks.tasks.membranes.task import MembraneSettings, MembraneTask, MembraneTests
from networks.tasks.protocol import Task, TestSet
from networks.tasks.synapses.task import SynapseSettings, SynapseTask

TaskSettings = Annotated[
    ContourSettings | MembraneSettings | SynapseSettings,
    Field(discriminator="kind"),
    BeforeValidator(lambda values: {"kind": "contours"} | values if isinstance(values, dict) else values),
]
TASKS: dict[str, Any] = {"contours": ContourTask, "membranes": MembraneTask, "synapses": SynapseTask}
TEST_SETS: dict[str, Any] = {"contours": ContourTests, "membranes": MembraneTests}


def load_task(data: Path | str, settings: TaskSettings) -> Task:
    return TASKS[settings.kind](data, settings)


def load_tests(data: Path | str, settings: TaskSettings, count: int | None = None) -> TestSet:
    """The held-out images, or `count` of them evenly spaced."""
    if settings.kind not in TEST_SETS:
        raise ValueError(f"This needs a task that is scored by ODS: {' or '.join(TEST_SETS)}.")
    return TEST_SETS[settings.kind](data, settings, count)
