"""Any text as ASCII that pdflatex prints without a package."""

import unicodedata

_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""

_MATHS = {
    "\N{MICRO SIGN}": r"\mu",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "\N{MINUS SIGN}": "-",
    "±": r"\pm",
    "·": r"\cdot",
    "°": r"^\circ",
    "²": "^2",
    "³": "^3",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "∞": r"\infty",
    "→": r"\rightarrow",
}

# Combining marks, and the commands that put them on a letter.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}

_COMMANDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    "\N{EN DASH}": "textendash",
    "\N{EM DASH}": "textemdash",
    "\N{LEFT SINGLE QUOTATION MARK}": "textquoteleft",
    "\N{RIGHT SINGLE QUOTATION MARK}": "textquoteright",
    "ß": "ss",
    "æ": "ae",
    "Æ": "AE",
    "œ": "oe",
    "Œ": "OE",
    "ø": "o",
    "Ø": "O",
    "ł": "l",
    "Ł": "L",
}


def _greek_letter(command: str) -> str:
    case = "SMALL" if command.islower() else "CAPITAL"
    name = command.upper().replace("LAMBDA", "LAMDA")  # as Unicode spells it
    return unicodedata.lookup(f"GREEK {case} LETTER {name}")


_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # Bare, these could become an option of the line break before them, or part of a ligature.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{character: f"\\{command}{{}}" for character, command in _COMMANDS.items()},
    **{character: f"${maths}$" for character, maths in _MATHS.items()},
    **{_greek_letter(command): f"$\\{command}$" for command in _GREEK.split()},
}


def escape(text: str) -> str:
    """LaTeX for `text`. A character that LaTeX's own fonts lack is shown as [U+4E2D]."""
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return escaped.replace("--", "-{}-{}")  # two hyphens would become a dash


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if character.isascii() and character.isprintable():
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, marks = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
