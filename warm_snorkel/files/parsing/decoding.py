"""A file's bytes as text. No code page is guessed: a short file reads as well in the wrong one."""

import codecs
import gzip
import re
from pathlib import Path

from warm_snorkel.errors import WarmError

MARKS = {  # the mark of UTF-32 starts with that of UTF-16
    **dict.fromkeys([codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE], "utf-32"),
    **dict.fromkeys([codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE], "utf-16"),
    codecs.BOM_UTF8: "utf-8-sig",
}
# Every Windows code page for Latin script agrees on these, and no other script is found in such places.
PLAINLY_WESTERN = re.compile(
    r"(?<=[A-Za-z])[äéóöüß]{1,2}|[ÄÉÖÜäéöü](?=[a-z]{2})|(?<=\d)\s?[€°\xa0]|€(?=\d)|°[CF]"
)


def read_utf8(path: Path, stated: str | None) -> tuple[bytes, str | None]:
    """The text as UTF-8, and `stated` if it was needed. One job may mix such files with Unicode ones."""
    data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    marked = next((name for mark, name in MARKS.items() if data.startswith(mark)), None)
    # UTF-16 and ISO-2022 would pass for UTF-8. A search for one byte is far quicker than one for two.
    is_disguised = b"\0" in data[:4] or (b"\x1b" in data and b"\x1b$" in data)
    if not marked and not is_disguised and (data.isascii() or data.decode(errors="ignore").encode() == data):
        return data, None
    if encoding := marked or stated:
        try:
            return data.decode(encoding).encode(), None if marked else stated
        except LookupError:
            raise WarmError(f"The encoding {stated!r} is unknown. Write, say, cp1252 or shift_jis.") from None
        except UnicodeError:
            fix = "Copy it again" if marked else "Give another --encoding"
            raise WarmError(f'{path} is not valid {encoding}. {fix}, or save it as "CSV UTF-8".') from None
    western = data.decode("cp1252", errors="replace")
    unproven = PLAINLY_WESTERN.sub(lambda found: " " * len(found[0]), western)
    if not (doubt := re.search(r"[^\x01-\x7f]|\x1b\$", unproven)):
        return western.encode(), None
    line = data.count(b"\n", 0, doubt.end()) + 1
    example = western[max(0, doubt.end() - 12) : doubt.end() + 12]
    raise WarmError(
        f"{path}, line {line} is not UTF-8, and the file does not name its encoding. If {example!r} is "
        "right, give --encoding cp1252; if not, another, such as cp1251 or shift_jis. "
        'Or save it as "CSV UTF-8".'
    )
