import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage

from networks.tasks.synapses.blocks import cut_blocks
from networks.tasks.synapses.objects import Detection, find_synapses
from networks.tasks.synapses.score import FILTERS, THRESHOLDS, Counts, Scorer
from networks.tasks.synapses.task import SynapseSettings, SynapseTask
from networks.volumes.layouts import find_labelled
from tests.tissue import write_tissue

EIGHTEEN = ndimage.generate_binary_structure(3, 2)


def plain_detections(probabilities, detection):
    mask = probabilities >= detection.threshold
    for section in mask:
        pieces, count = ndimage.label(section)
        for number in range(1, count + 1):
            if not detection.min_area <= (pieces == number).sum() <= (detection.max_area or np.inf):
                section[pieces == number] = False
    objects, count = ndimage.label(mask)
    for each in (objects == number for number in range(1, count + 1)):
        if each.sum() < detection.min_voxels or each.any((1, 2)).sum() < detection.min_sections:
            mask[each] = False
    return ndimage.label(mask, EIGHTEEN)


def plain_counts(probabilities, truth, detection):
    found, detections = plain_detections(probabilities, detection)
    true, synapses = ndimage.label(truth, EIGHTEEN)
    used, hits = [0], 0
    for number in range(1, synapses + 1):
        covering = found[true == number]
        if (~np.isin(covering, used)).sum() >= 10:
            hits, used = hits + 1, [*used, *covering]
    return (
        hits,
        sum(truth[found == number].sum() < 10 for number in range(1, detections + 1)),
        synapses - hits,
    )


def blobs(rng, shape=(5, 40, 44), width=1.5):
    field = ndimage.gaussian_filter(rng.normal(size=shape), (0.5, width, width))
    return field / field.std()


@pytest.mark.parametrize("seed", range(25))
def test_the_score_and_the_table_follow_the_rules_written_plainly(seed):
    rng = np.random.default_rng(seed)
    field = blobs(rng)
    truth, probabilities = (
        field > 1.3,
        (1 / (1 + np.exp(1 - field - blobs(rng, width=0.8)))).astype(np.float32),
    )
    low, span, voxels, sections = rng.integers(1, [6, 60, 30, 4]).tolist()
    detection = Detection(
        threshold=rng.uniform(0.4, 0.8),
        min_area=low,
        max_area=low + span,
        min_voxels=voxels,
        min_sections=sections,
    )
    scorer = Scorer(probabilities, truth)
    assert scorer.objects(detection) == plain_counts(probabilities, truth, detection)
    on = probabilities >= 0.6
    assert scorer.voxels(0.6) == ((on & truth).sum(), (on & ~truth).sum(), (~on & truth).sum())
    found, count = plain_detections(probabilities, detection)
    table, numbers = find_synapses(probabilities, detection), range(1, count + 1)
    centres = np.reshape(ndimage.center_of_mass(found > 0, found, numbers), (-1, 3))
    np.testing.assert_allclose(np.transpose([table[key] for key in ("section", "row", "column")]), centres)
    np.testing.assert_allclose(
        table["confidence"], [probabilities[found == n].mean() for n in numbers], rtol=1e-5
    )
    assert table["sections"].tolist() == [(found == n).any((1, 2)).sum() for n in numbers]


def test_the_sweep_has_the_papers_settings_and_finds_a_planted_one():
    truth, probabilities = np.zeros((4, 90, 90), bool), np.zeros((4, 90, 90), np.float32)
    truth[:3, 5:25, 5:25] = True
    probabilities[truth] = 0.8
    probabilities[:3, 40:60, 5:25] = 0.4  # Too faint.
    probabilities[0, 40:65, 40:65] = 0.9  # In one section only.
    scorer = Scorer(probabilities, truth)
    sweep = scorer.sweep()
    assert sweep.f1.size == 76_356
    chosen = scorer.choose(sweep)
    assert 0.4 < chosen.threshold <= 0.8
    assert scorer.objects(chosen) == (1, 0, 0)
    for index in itertools.product((30, 85), (0,), (0, 5), (0, 5), (0, 2)):
        filters = {name: values[at] for (name, values), at in zip(FILTERS.items(), index[1:], strict=True)}
        expected = plain_counts(probabilities, truth, Detection(threshold=THRESHOLDS[index[0]], **filters))
        assert tuple(each[index] for each in sweep) == expected


def test_blocks_count_every_synapse_and_false_detection_once():
    rng = np.random.default_rng(0)
    truth, probabilities = blobs(rng, (4, 90, 90)) > 1.8, (blobs(rng, (4, 90, 90)) > 1.5).astype(np.float32)
    counts = np.array(
        [Scorer(probabilities, truth, box).objects(Detection()) for box, _ in cut_blocks(truth, 5)]
    )
    assert tuple(counts.sum(0)) == plain_counts(probabilities, truth, Detection())
    assert np.ptp(counts[:, 0] + counts[:, 2]) <= 2


def test_the_interval_covers_the_true_f1():
    draws = np.random.default_rng(0).multinomial(60, [0.6, 0.25, 0.15], 200)
    assert sum(low <= 0.75 <= high for low, high in (Counts(*each).interval() for each in draws)) >= 182


@pytest.mark.parametrize("rotations", [4, 16])
def test_no_patch_trained_on_sees_held_out_tissue_and_labels_move_with_it(tmp_path, rotations):
    settings = SynapseSettings(blocks=4, test_block=1, synapse_share=0.5, rotations=rotations)
    task = SynapseTask(write_tissue(tmp_path, side=256), settings)
    task.training.images[:] = task.training.truth
    for tissue in (task.testing, task.validating):
        task.training.images[(slice(None), *tissue.box)] = 1000
    images, labels = task.batch(np.random.default_rng(0), 60, 100)
    peaks = torch.nn.functional.max_pool2d(images, 68, stride=8)
    assert peaks[labels >= 0].max() <= 1 < peaks.max()
    assert labels[:30, 0, 2, 2].all()
    assert (images[..., 33:-34:8, 33:-34:8] - labels)[labels >= 0].abs().mean() < 0.02


def test_the_fly_stack_has_fifty_synapses(data):
    labels = find_labelled(data / "drosophila-vnc", "synapses")[0].labels
    assert len(find_synapses(labels, Detection())["voxels"]) == 50


def test_a_data_sets_test_split_is_never_used_for_validation(tmp_path):
    write_tissue(tmp_path / "train", depth=2, side=256)
    write_tissue(tmp_path / "test", depth=5)
    assert len(SynapseTask(tmp_path, SynapseSettings()).validating.images) == 2
    write_tissue(tmp_path / "validation", depth=6)
    assert len(SynapseTask(tmp_path, SynapseSettings()).validating.images) == 6
