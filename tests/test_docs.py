"""The manual's links lead somewhere, and the flags and files that it names exist."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tfbert.__main__ import main
from tfbert._config.run_config import RULES

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
TOPICS = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *TOPICS, ROOT / "docs/examples/README.md"]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def relative_links(page):
    """Yield the file and the anchor, which may be empty, of each relative link and image."""
    for block in blocks_of(page):
        for token in block.children or []:
            target = token.attrGet("href") or token.attrGet("src")
            if target and "://" not in target:
                name, _, anchor = target.partition("#")
                path = (page.parent / name).resolve() if name else page
                yield path, anchor


def anchors_of(page):
    """Return the anchors that GitHub gives to the page's headings."""
    blocks = blocks_of(page)
    headings = [blocks[i + 1] for i, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-") for title in headings}


def commands_of(page):
    """Yield the command and the arguments of each `tfbert COMMAND` line in a code block."""
    for block in blocks_of(page):
        if block.type in ("fence", "code_block") and block.info in ("", "bash", "console"):
            code = block.content.replace("\\\n", " ")
            for command, rest in re.findall(r"(?:^ *|\$ |\| )tfbert ([a-z]+)(.*)", code, re.M):
                yield command, shlex.split(rest, comments=True)


def flags_of(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help", "all"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    return set(re.findall(r"--[\w-]+", usage)) | {"--help"}


@every_page
def test_links_and_images_resolve(page):
    for path, anchor in relative_links(page):
        assert path.exists()
        if anchor:
            assert anchor in anchors_of(path), f"{path.name} has no such heading"


def test_the_readme_lists_every_page():
    linked = {path for path, _ in relative_links(README)}
    assert TOPICS
    assert set(TOPICS) <= linked


@every_page
def test_commands_use_flags_that_exist(page, capsys):
    for command, arguments in commands_of(page):
        used = {word.partition("=")[0] for word in arguments if word.startswith("--")}
        assert used <= flags_of(command, capsys), f"in `tfbert {command}`"


@every_page
def test_commands_name_example_files_that_exist(page):
    for _, arguments in commands_of(page):
        for word in arguments:
            if word.startswith(("configs/", "docs/")):
                assert (ROOT / word).exists()


def test_the_readmes_commands_are_found():
    """The tests of commands would pass on anything if no command were recognized."""
    assert "train" in {command for command, _ in commands_of(README)}


def test_the_reference_names_every_setting():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text(encoding="utf-8")))
    assert set(RULES) <= named


@pytest.mark.parametrize("name", ["architecture.md", "extending.md"])
def test_guides_to_the_code_name_paths_that_exist(name):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    paths = re.findall(r"`((?:_\w+|export|parity|tests)/[\w/.]*)`", text)
    assert paths
    for path in paths:
        folder = ROOT if path.startswith("tests/") else ROOT / "tfbert"
        assert (folder / path).exists()


def test_the_source_names_pages_that_exist():
    for source in ROOT.glob("tfbert/**/*.py"):
        for page in re.findall(r"docs/[\w-]+\.md", source.read_text(encoding="utf-8")):
            assert (ROOT / page).exists(), f"in {source.relative_to(ROOT)}"
