"""Users' text as file names that are safe and distinct on any file system."""

import re
import unicodedata

_MOST_BYTES = 120
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


class FileNames:
    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, text: str) -> str:
        """A name like `text` that differs from the earlier ones by more than letter case."""
        name = stem = _stem(text)
        copy = 1
        while name.upper().casefold() in self._taken:
            copy += 1
            name = f"{stem}-{copy}"
        self._taken.add(name.upper().casefold())
        return name


def _stem(text: str) -> str:
    kept = "".join(
        # Letters, their marks (the vowels of Hindi and Thai) and digits.
        letter if unicodedata.category(letter)[0] in "LMN" or letter in "_." else "-"
        for letter in unicodedata.normalize("NFKC", text)
    )
    stem = re.sub(r"[-.]{2,}", "-", kept).strip("-.")
    whole = stem.encode()
    if len(whole) > _MOST_BYTES:
        # Both ends stay: one names the model, and the other the figure.
        half = _MOST_BYTES // 2
        stem = (whole[:half] + b"-" + whole[-half:]).decode(errors="ignore")
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem or "figure"
