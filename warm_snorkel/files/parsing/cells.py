"""Columns of text, and the words that spreadsheets write for missing values and booleans."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warm_snorkel.errors import WarmError

Cells: TypeAlias = pa.Array  # text without nulls: an empty cell is ""

SAMPLE = 400
# A formula's errors, as Excel writes them in each language, and LibreOffice.
ERRORS = frozenset(
    """
    #N/A #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL! #SPILL! #CALC! #ERROR! Err:502 Err:503 Err:504 Err:522
    #NV #WERT! #BEZUG! #ZAHL! #ÜBERLAUF! #VALEUR! #NOMBRE! #NOM? #NUL! #N/D #VALORE! #RIF! #NOME? #NULLO!
    #¡DIV/0! #¡VALOR! #¡REF! #¡NUM! #¿NOMBRE? #¡NULO! #VALOR! #NÚM! #NULO! #N/DISP
    #N/B #DEEL/0! #DELING.DOOR.0! #WAARDE! #VERW! #GETAL! #NAAM? #LEEG!
    #SAKNAS! #DIVISION/0! #VÄRDEFEL! #REFERENS! #OGILTIGT! #NAMN? #SKÄRNING!
    #I/T #VÆRDI! #VERDI! #REFERENCE! #NUMMER! #NAVN?
    #PUUTTUU! #JAKO/0! #ARVO! #VIITTAUS! #LUKU! #NIMI? #TYHJÄ!
    #N/D! #DZIEL/0! #ARG! #ADR! #LICZBA! #NAZWA? #ZERO!
    #NENÍ_K_DISPOZICI #DĚLENÍ_NULOU! #HODNOTA! #ODKAZ! #ČÍSLO! #NÁZEV?
    #HIÁNYZIK #ZÉRÓOSZTÓ! #ÉRTÉK! #HIV! #SZÁM! #NÉV? #NULLA! #YOK #SAYI/0! #DEĞER! #BAŞV! #SAYI! #AD? #BOŞ!
    #Н/Д #ДЕЛ/0! #ЗНАЧ! #ССЫЛКА! #ЧИСЛО! #ИМЯ? #ПУСТО! #Δ/Υ #ΔΙΑΙΡ./0! #ΤΙΜΗ! #ΑΝΑΦ! #ΑΡΙΘ! #ΟΝΟΜΑ? #ΚΕΝΟ!
    """.split()  # noqa: RUF001, SIM905
)
_MISSING_WORDS = "na n/a n.a. nan nat <na> null none \\n ? - -- \u2013 \u2014 ."
MISSING = frozenset({"", *_MISSING_WORDS.split(), *map(str.lower, ERRORS)})
# The languages in which spreadsheets translate TRUE and FALSE.
BOOLEANS = [
    pair.lower().split("/")
    for pair in """
    TRUE/FALSE WAHR/FALSCH VRAI/FAUX VERDADERO/FALSO VERDADEIRO/FALSO VERO/FALSO WAAR/ONWAAR SANT/FALSKT
    SAND/FALSK SANN/USANN TOSI/EPÄTOSI PRAWDA/FAŁSZ PRAVDA/NEPRAVDA IGAZ/HAMIS DOĞRU/YANLIŞ CERT/FALS
    ADEVĂRAT/FALS ИСТИНА/ЛОЖЬ ІСТИНА/ХИБНІСТЬ ΑΛΗΘΕΣ/ΨΕΥΔΕΣ ΑΛΗΘΗΣ/ΨΕΥΔΗΣ
    """.split()  # noqa: SIM905
]


class UnclearValue(WarmError):
    """A cell that stops its column from being read as the numbers or dates that it seems to hold."""

    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(problem)
        self.cell = cell


def as_cells(texts: Iterable[str]) -> Cells:
    return pa.array(list(texts), pa.large_string())


def sample(cells: Cells) -> list[str]:
    """Some non-empty cells from all over a column."""
    some = cells.take(np.arange(0, len(cells), max(1, len(cells) // SAMPLE))).tolist()
    if 2 * some.count("") > len(some):
        return sample(cells.filter(pc.not_equal(cells, "")))
    return [cell for cell in some if cell]


def sample_values(cells: Cells) -> list[str]:
    """`sample`, without the words for a missing value."""
    return [cell for cell in sample(cells) if cell.lower() not in MISSING]


def blanked(cells: Cells, blanks: Collection[str]) -> pa.Array:
    """`cells` with nulls in place of `blanks`."""
    missing = pc.equal(cells, "") if set(blanks) == {""} else pc.is_in(cells, as_cells(blanks))
    return pc.if_else(missing, None, cells) if missing.true_count else cells


def distinct(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The different cells, in order of appearance, and each row's position among them."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary.tolist(), encoded.indices.to_numpy()
