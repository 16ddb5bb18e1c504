"""The README and the manual point at what exists, and show what the commands accept."""

import re
from pathlib import Path

import pytest
import typer

from hyperwatch.cli import app
from hyperwatch.config import load_config
from hyperwatch_connectors.feeds import load_feed

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\(([^)]*)\)", prose(page)):
        if not re.match(r"https?://", target):
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


@each_page
def test_every_link_finds_its_page_and_its_heading(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path.name


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}


def test_the_pages_that_code_names_exist():
    folders = "streamer", "connectors", "models", "deploy"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.*")]
    texts = [read(path) for path in files if path.suffix in (".py", ".toml", ".yml", ".yaml")]
    named = {ROOT / name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert named <= set(PAGES)


def test_every_command_is_shown_and_with_flags_that_it_has():
    commands, shown = typer.main.get_command(app).commands, set()
    text = "\n".join(map(read, PAGES)).replace("\\\n", "")
    for name, rest in re.findall(r"(?:^ *|`)hyperwatch ([a-z]+)([^`\n]*)", text, re.MULTILINE):
        if name in commands:
            flags = {flag for parameter in commands[name].params for flag in parameter.opts}
            assert set(re.findall(r"--[\w-]+", rest)) <= flags, name + rest
            shown.add(name)
    assert shown == set(commands)


def test_the_settings_and_feeds_that_are_shown_can_be_loaded(tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", "".join(map(read, PAGES)), re.DOTALL)
    assert blocks
    for block in blocks:
        (path := tmp_path / "shown.toml").write_text(block)
        assert load_feed(str(path)).fields if "[fields]" in block else load_config(path)
