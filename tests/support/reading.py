"""Data read as for training, up to the agreed encoding."""

from types import SimpleNamespace

from fairshift.datasets.staging import staged
from fairshift.encoding.agreement import agree
from fairshift.encoding.rows import Rows
from fairshift.encoding.survey import survey
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from tests.support.tables import ROLES


def sites_of(data, **settings):
    """One table is one site, unless the settings form others."""
    with staged(data) as given:
        return load_sites(resolve(ROLES | given | settings, simulate_sites=False).settings)


def understand(data, **settings):
    sites = sites_of(data, **settings)
    surveys = {site.name: survey(site, 1) for site in sites}
    agreement, reading = agree(surveys, sites[0].source.settings, one_source=True)
    return SimpleNamespace(
        **dict(reading),
        groups=agreement.all_groups,
        encoding=agreement.encodings[0],
        rows=Rows.encode(sites, agreement),
    )
