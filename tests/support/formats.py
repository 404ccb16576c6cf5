"""One table, saved in each format that can be read."""

import pandas as pd
import pyreadstat

STATISTICAL = {
    ".dta": pyreadstat.write_dta,
    ".sav": pyreadstat.write_sav,
    ".sas7bdat": pyreadstat.write_sas7bdat,
    ".xpt": pyreadstat.write_xport,
}
ENDINGS = [".csv", ".csv.gz", ".parquet", ".xlsx", *STATISTICAL]


def save(frame: pd.DataFrame, stem, ending, **options):
    path = f"{stem}{ending}"
    if ending in STATISTICAL:
        STATISTICAL[ending](frame, path, **options)
    elif ending == ".parquet":
        frame.to_parquet(path, index=False)
    elif ending == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, **options)
    return path
