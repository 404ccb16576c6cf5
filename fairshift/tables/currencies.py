"""The currencies that may stand before or after an amount."""

import pandas as pd

from fairshift.tables.columns import matches

SPACE = "[ \u00a0\u202f'\u2019]"
"""What sets off thousands, or a currency."""
COMMON_SIGNS = "[$€£¥]"
_SIGNS = (
    "[$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0\ufdfc\uff04\uffe0-\uffe6円元원]"
)
_ISO_CODES = """AED ARS AUD BDT BGN BHD BRL BYN CAD CHF CLP CNY COP CZK DKK DZD EGP ETB EUR GBP GHS
    GTQ HKD HUF IDR ILS INR IQD ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NPR NZD OMR PEN
    PHP PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SEK SGD THB TND TRY TWD TZS UAH UGX USD UYU UZS VND
    XAF XOF ZAR ZMW"""
_ABBREVIATIONS = """kr dkr nkr skr fr sfr zł kč ft lei rs rp rm tl ksh fcfa euros euro dollars
    руб грн лв"""  # noqa: RUF001
_WORDS = "|".join((_ISO_CODES + " " + _ABBREVIATIONS).split())
CURRENCY = rf"(?:(?:[A-Z]{{1,3}} ?)?\$(?:(?:US|CA)\b)?|{_SIGNS}|(?i:{_WORDS})(?:\.|{SPACE}|$))"
JOINED = f"(?i:{_WORDS})[0-9]+[.,][0-9]|(?:{'|'.join(_ISO_CODES.split())})[1-9][0-9]{{2}}"
"""Letters that run into digits are a code, as rs1234 is, unless their column has one of these."""
NO_CENTS = "([0-9][.,])[-\u2013\u2014]"
"""As in kr 1.200,- where the dash is no minus sign."""
IN_AN_AMOUNT = f"[0-9].{{0,3}}{CURRENCY}|{CURRENCY}.{{0,3}}[0-9]|{JOINED}|{NO_CENTS}"


def in_dollars(cells: pd.Series) -> pd.Series:
    """With a $ for any currency, and without a dash in place of the cents."""
    if matches(cells, f"-?(?:{JOINED}).*").any():
        cells = cells.str.replace(f"^(-?)(?i:{_WORDS})([0-9])", r"\1$\2", regex=True)
    dollars = cells.str.replace(CURRENCY, "$", regex=True)
    return dollars.str.replace(f"{NO_CENTS}({SPACE}?[$])?$", r"\1\2", regex=True)


def named_in(amounts: pd.Series) -> list[str]:
    """The distinct currencies among these amounts."""
    rest = amounts.str.replace(f"[-+0-9.,()%\u2212\u2013\u2014]|{SPACE}", "", regex=True)
    return sorted(set(rest.str.upper().unique()) - {"", "E"})
