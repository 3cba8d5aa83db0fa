"""Whatever names a page of the manual names one that is there. `make docs` checks the site."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
GENERATED = {"commands.md", "catalogue.md", "python.md"}  # Their headings are only in the site.


def files(*patterns):
    found = {path for pattern in patterns for path in ROOT.glob(pattern)}
    return {path: path.read_text(encoding="utf-8") for path in sorted(found)}


def leads_somewhere(folder, link):
    name, _, anchor = link.partition("#")
    if not (target := folder / name).exists():
        return False
    if not anchor or target.name in GENERATED:
        return True
    headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_links_between_pages_lead_to_a_file_and_a_heading():
    pages = files("*.md", "docs/*.md", "results/*.md", "plugins/example/*.md")
    broken = [
        (page.name, link)
        for page, text in pages.items()
        for link in re.findall(r"\]\((?!http)([^)]+)\)", text)
        if not leads_somewhere(page.parent, page.name + link if link[0] == "#" else link)
    ]
    assert broken == []


def test_the_pages_that_messages_templates_and_studies_name_exist():
    folders = ("zsbench", "plugins", "protocols", "recipes", "results/source", ".ci")
    kinds = ("py", "toml", "jinja", "html", "md")
    named = {
        (path.name, link)
        for path, text in files(*(f"{f}/**/*.{kind}" for f in folders for kind in kinds)).items()
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", text)
    }
    assert ("leaderboard-voc-siglip.toml", "docs/our-data.md") in named
    assert [pair for pair in named if not leads_somewhere(ROOT, pair[1])] == []
