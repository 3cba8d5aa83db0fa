"""Sphinx's settings for `make docs`. The site's root is the repository's, so links work in both."""

import re
import sys
from pathlib import Path
from typing import Any

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

import zsbench

sys.path.insert(0, str(Path(__file__).parent))
from reference import GENERATED

project = "zsbench"
release = zsbench.__version__
root_doc = "docs/index"
include_patterns = ["docs/*.md", "results/*.md", "CHANGELOG.md", "CONTRIBUTING.md", "**/NOTICE.md"]
exclude_patterns = [".*", "build", "results/runs"]

extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the two hyphens of a flag into a dash.
highlight_language = "text"
default_role = "literal"

autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
add_module_names = False
autodoc_typehints = "none"  # With their aliases spelled out, they would fill screens.
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"zsbench {release}"
html_show_copyright = False
html_show_sourcelink = False

LINK = re.compile(r"\[([^]]+)\]\((?!\w+:|#)([^)#]+)[^)]*\)")


def menu(page: str, captions: bool) -> str:
    """The sidebar lists the pages that start a table's rows, under the heading above the table."""
    trees = []
    for section in page.split("\n## "):
        names = dict.fromkeys(re.findall(r"^\| \[[^]]+\]\(([\w./-]+\.md)\)", section, re.MULTILINE))
        caption = f":caption: {section.splitlines()[0]}\n" if captions else ""
        if names:
            trees.append("```{toctree}\n:hidden:\n" + caption + "\n".join(names) + "\n```")
    return "\n\n".join(trees)


def prepare(app: Sphinx, name: str, source: list[str]) -> None:
    """Add what is generated, and mend the links that only a repository's browser can follow."""

    def for_site(link: re.Match[str]) -> str:
        target = (app.srcdir / name).parent / link[2]
        if target.is_dir():
            return link[1]
        if target.suffix == ".html":  # Sphinx would offer it as a download.
            copy = (app.outdir / name).parent / link[2]
            copy.parent.mkdir(parents=True, exist_ok=True)
            text = re.sub(r'(href="\.\./[^"#]+)\.md', r"\1.html", target.read_text("utf-8"))
            copy.write_text(text, "utf-8")
            return f'<a href="{link[2]}">{link[1]}</a>'
        return link[0]

    page = LINK.sub(for_site, source[0])
    if not page.startswith("# "):  # A command's output has no title.
        page = f"# {Path(name).name}\n\n" + page.replace("### ", "## ")
    if name in GENERATED:
        page += "\n" + GENERATED[name]()
    if name in (root_doc, "results/README"):
        page += "\n" + menu(page, captions=name == root_doc)
    source[0] = page


def name_result(
    app: Sphinx, what: str, name: str, value: Any, options: Any, signature: str, result: str
) -> tuple[str, str]:
    """Keep the one annotation that leads a reader on: the class that a function returns."""
    returned = getattr(value, "__annotations__", {}).get("return")
    return signature, returned.__name__ if isinstance(returned, type) else result


def write_front_door(app: Sphinx, error: Exception | None) -> None:
    (app.outdir / "index.html").write_text(
        f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
    )


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", prepare)
    app.connect("autodoc-process-signature", name_result)
    app.connect("build-finished", write_front_door)
