"""The first stage of FATDM: maps that carry a row from one source domain to another."""
