"""Data read as for training, up to the agreed encoding."""

from types import SimpleNamespace

from fairshift.datasets.staging import staged
from fairshift.encoding.rows import EncodedRows
from fairshift.encoding.shared import agree
from fairshift.encoding.statistics import site_statistics
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from tests.support.results import worded
from tests.support.tables import ROLES


def sites_of(data, **settings):
    """One table is one site, unless the settings form others."""
    with staged(data) as given:
        return load_sites(resolve(ROLES | given | settings, simulate_sites=False).settings)


def understand(data, **settings):
    sites = sites_of(data, **settings)
    per_site = {site.name: site_statistics(site, 1) for site in sites}
    shared_encoding, reading = agree(per_site, sites[0].source.settings, one_source=True)
    return SimpleNamespace(
        **dict(reading) | {"warnings": worded(reading.warnings)},
        groups=shared_encoding.all_groups,
        encoding=shared_encoding.encodings[0],
        rows=EncodedRows.encode(sites, shared_encoding),
    )
