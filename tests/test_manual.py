"""The manual's examples run, in order and as typed, on tiny models. Its links lead somewhere."""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest
from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# Added to a command, to make it short or to spare it a person.
SHORTER = {
    "correction": "--seeds 1 --steps 1",
    "lesions": "--seeds 1 --lesion one-timestep",
    "sample_efficiency": "--seeds 1 --percent 100",
    "experiment --observer S01": "--simulate 2",
    "experiment --observer gamma": "--deltas 20 --trials 12",
}
NEEDS_A_CLUSTER = {"clusters.md"}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.S | re.M)


def commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("python -m analyses."):
            typed = line.removeprefix("python -m analyses.").partition(" #")[0]
            extra = next((options for start, options in SHORTER.items() if typed.startswith(start)), "")
            words = shlex.split(f"{typed} {extra}")
            yield [each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page not in NEEDS_A_CLUSTER])
def test_the_examples_run(page, miniature, call, monkeypatch):
    # Laying figures out would take most of the time, and other tests do it.
    monkeypatch.setattr(Figure, "savefig", staticmethod(partial(Figure.savefig, Figure((1, 1)))))
    for language, text in blocks(page):
        if language == "csv":
            Path("conditions.csv").write_text(text)
    ran = 0
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page, "exec"), {})
            ran += 1
        for words in commands(text):
            assert call(*words), "Every command ends by printing its result."
            ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8"))
    for file, anchor in links:
        target = PAGES[page].parent / (file or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
