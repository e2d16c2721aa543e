"""Holds the manual against the program: what the one has, the other must name."""

import json
import re
import tomllib

import pytest
from support import LIST, PROJECT

PAGES = {path: path.read_text() for path in [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *PROJECT.glob("docs/*.md")]}
SOURCE = "".join(path.read_text() for path in PROJECT.glob("app/*/src/**/*.rs"))


def page(name):
    return PAGES[PROJECT / f"docs/{name}.md"]


def quoted(text):
    """Each word that stands in backquotes."""
    spans = re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", lambda block: " `".join(block[0].split()), text))
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def first_column(text, heading):
    """Of the tables whose first heading is this."""
    rows = "".join(re.findall(rf"(?m)^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", text))
    return {name for cell in re.findall(r"(?m)^\|([^|]*)", rows) for name in re.findall(r"`([a-z_]+)`", cell)}


MANUAL = "".join(text for path, text in PAGES.items() if path.parent.name == "docs")


def test_the_manual_has_every_setting_and_no_other(box):
    settings = set()
    for unknown in ("no_such", "lan_no_such"):
        box.configure(**{unknown: 1})
        settings |= set(re.findall(r"`(\w+)`", box.run("models", status=1).partition("expected")[2]))
        box.configure(**{unknown: None})
    assert len(settings) > 30 and first_column(page("settings"), "Setting") == settings


def test_the_manual_has_every_error_code_and_no_other():
    variants = re.findall(r"(?m)^    (\w+),$", re.search(r"(?s)pub enum Code \{.*?\}", SOURCE)[0])
    codes = {re.sub(r"\B([A-Z])", r"_\1", variant).lower() for variant in variants}
    assert first_column(page("codes"), "Error") == codes


def test_the_manual_has_every_warning_code():
    codes = set(re.findall(r'(?:Warning::new|warn)\(\s*"(\w+)"', SOURCE))
    assert len(codes) > 8 and codes <= first_column(page("codes"), "Warning")


def test_the_manual_has_every_command_and_option(box):
    def names(*command):
        text = box.run(*command, "--help").partition("Examples:")[0]
        options = set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", text)) - {"--help", "--version"}
        commands = set(re.findall(r"(?m)^  ([a-z][\w-]+)", text.partition("Commands:")[2].partition("\n\n")[0])) - {"help"}
        return options.union(commands, *(names(*command, name) for name in commands))

    found = names()
    assert len(found) > 40 and found - quoted(MANUAL) == set()


def test_the_manual_has_every_tool_and_argument(box):
    box.serve()
    sections = page("tools").split("\n## ")
    for tool in json.loads(box.request("/mcp", json.dumps(LIST))[1])["result"]["tools"]:
        [own] = [section for section in sections[1:] if f"`{tool['name']}`" in section.partition("\n")[0]]
        assert set(tool["inputSchema"]["properties"]) - quoted(own + sections[1]) == set(), tool["name"]


def test_the_manual_has_every_licence():
    models = tomllib.loads((PROJECT / "models/manifest.toml").read_text())
    for name, model in models.items():
        assert re.search(rf"(?m)^\|.*`{name}`.*\| {re.escape(model['licence'])} \|$", page("licences")), name
    for licence in tomllib.loads((PROJECT / "deny.toml").read_text())["licenses"]["allow"]:
        assert f"`{licence}`" in page("licences")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_each_link_in_the_manual_leads_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[path]):
        target = (path.parent / file).resolve() if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (file, anchor)
