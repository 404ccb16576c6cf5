"""The federation that `deploy init` makes when it is given no sites: Adult, in three files."""

from fairshift.datasets.presets import PRESETS

EXAMPLE_SITES = "north", "south", "west"
_ADULT = PRESETS["adult"]


def example_settings() -> dict[str, object]:
    """A deployed round costs seconds whatever it holds, so there are few, with more steps."""
    roles = {key: value for key, value in _ADULT.settings.items() if key != "partition"}
    return roles | {"rounds": 10, "local_steps": 40}


def example_tables() -> dict[str, bytes]:
    from fairshift.sites.partitions import deal

    rows = _ADULT.read()
    groups = rows[_ADULT.settings["sensitive"]].factorize(sort=True)[0]
    owners = deal(groups, len(EXAMPLE_SITES), str(_ADULT.settings["partition"]), seed=0)
    return {
        site: rows[owners == at].to_csv(index=False).encode()
        for at, site in enumerate(EXAMPLE_SITES)
    }
