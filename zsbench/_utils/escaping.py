"""Keeps users' text as text in each kind of output."""

import re
import unicodedata

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
# An underscore inside a word, as in `batch_size`, is never emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "–": "--",
    "−": "$-$",
    "△": r"$^\bigtriangleup$",
    "▽": r"$^\bigtriangledown$",
}
# What pdflatex sets with no package: these signs, and Latin letters with these accents.
_LATEX_SIGNS = "ßæÆœŒøØłŁ‘’“”—…°×·©"  # noqa: RUF001
_LATEX_ACCENTED = re.compile(r"[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def printable(text: str) -> str:
    """One line, with nothing that a terminal would obey."""
    return _CONTROL.sub(" ", readable(text))


def readable(path: str) -> str:
    """A path as valid text. Bytes that are not UTF-8 are taken for Latin-1."""
    return _UNDECODED.sub(lambda byte: chr(ord(byte[0]) - 0xDC00), path)


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def escape_latex(text: str) -> str:
    parted = re.sub("-(?=-)", "-\0", printable(text))
    return "".join("{}" if own == "\0" else _latex_character(own) for own in parted)


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii() or character in _LATEX_SIGNS:
        return _LATEX.get(character, character)
    if character < "\u0180" and _LATEX_ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(character, ""))
    if greek and "\u03b1" <= character <= "\u03c9":
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    # XeLaTeX and LuaLaTeX take any character, but pdflatex would stop at this one.
    return rf"{{\ifdefined\Umathcode {character}\else[U+{ord(character):04X}]\fi}}"


def escape_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
