"""What the owner of a deployed site decides. No setting of a run can change it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveInt

from fairshift.aggregation.identity import Keyring
from fairshift.aggregation.ledger import LEDGER, Ledger
from fairshift.backbones.names import full_name
from fairshift.errors import InputError, Refusal, pasteable, refuse_all, suggest
from fairshift.methods import FEDERATED, GIVEN
from fairshift.plan import Plan, method_name, resolve, validated
from fairshift.settings import Delta, Epsilon, FileFormat, Names, Settings
from fairshift.sites.loading import SMALLEST_COUNT
from fairshift.tables.columns import key as name_key

SITE_FORMING = "site", "clients", "rotate"


class Policy(FileFormat):
    """A SuperNode's node config. Its file format, where given, replaces the run's."""

    site: str = Field(description='it in site.toml, as in site = "bergen"')
    data: str = Field(description='it in site.toml, as in data = "patients.csv"')
    server: str = "127.0.0.1:9092"
    """Where `fairshift deploy up` connects."""
    smallest_count: PositiveInt = SMALLEST_COUNT
    require_secure: bool = False
    max_epsilon: Epsilon | None = None
    """Over all runs. With it, the site answers no request without noise."""
    delta: Delta = 1e-6
    subject: str | None = None
    honest_sites: PositiveInt = 1
    """These three say what epsilon means here. The last is the most that a run may assume."""
    folder: str = "."
    """Where it keeps its identity key, the pinned keys, its ledger and its run folders."""
    demo: bool = False
    """The operator holds every site's file anyway, so an identity key from the operator serves."""
    allow_method: Names = ()
    allow_encoder: Names = ()
    allow_image: Names = ()
    allow_backbone: Names = ()
    allow_audit: Names = ()
    """The columns that an audit or a repair without noise may read as a model's output."""
    backbone_folder: str | None = None
    """This site's copy of the allowed backbone, so that it downloads nothing."""

    @classmethod
    def read(cls, node_config: Mapping[str, object]) -> Self:
        given = {key.replace("-", "_"): value for key, value in node_config.items()}
        for key in given.keys() - cls.model_fields.keys():
            raise InputError(f"A site has no setting '{key}'. {suggest(key, cls.model_fields)}")
        return validated(cls, given)

    @property
    def home(self) -> Path:
        return Path(self.folder).expanduser()

    def keyring(self) -> Keyring:
        return Keyring.read(self.home, self.site, demo=self.demo)

    def ledger(self, runs_in: Path = Path()) -> Ledger:
        path = runs_in / self.home / LEDGER
        return Ledger(path, self.max_epsilon, self.delta, self.honest_sites)

    def accept(self, asked: Mapping[str, object]) -> Plan:
        """Resolving a plan imports its method, so the allow-list comes first."""
        wanted = {
            "method": (method_name(asked), (*FEDERATED, GIVEN, *self.allow_method)),
            "encoder": (asked.get("encoder"), self.allow_encoder),
            "image": (asked.get("image"), self.allow_image),
        }
        for key, (value, allowed) in wanted.items():
            _require_allowed(key, value, allowed)
        refuse_site_forming(asked)
        if not all(isinstance(asked.get(key), dict | None) for key in ("schema", "shared.schema")):
            raise Refusal("A run must bring its schema, and cannot name a file here.")
        form = self.model_dump(include=set(FileFormat.model_fields), exclude_unset=True)
        plan = resolve({**asked, **form, "data": [self.data]}, simulate_sites=False)
        refuse_all(map(Refusal, self._unmet(plan.settings)))
        if plan.given and not (plan.settings.epsilon or self.demo):
            for column in plan.given.columns:
                if name_key(column) not in map(name_key, self.allow_audit):
                    _require_allowed("audit", column, ())
        backbone = plan.settings.backbone
        _require_allowed("backbone", backbone, list(map(full_name, self.allow_backbone)))
        if backbone and self.backbone_folder:
            own = {"backbone": str(Path(self.backbone_folder).expanduser().absolute())}
            return replace(plan, settings=plan.settings.model_copy(update=own))
        return plan

    def _unmet(self, run: Settings) -> Iterator[str]:
        """All that a run lacks for this site, so that the operator can mend it in one go."""
        if self.require_secure and not run.secure:
            yield "It sets require_secure, and answers only runs with --secure."
        if self.max_epsilon and not run.epsilon:
            yield "It sets max_epsilon, and answers only runs with --epsilon."
        if not (run.epsilon or self.max_epsilon):
            return
        if self.subject and name_key(run.subject or "") != name_key(self.subject):
            flags = pasteable("--subject", self.subject)
            yield f"It protects people, and answers only with {flags} given."
        limited = self.max_epsilon or "honest_sites" in self.model_fields_set
        if limited and run.honest_sites > self.honest_sites:
            yield f"It assumes at most honest_sites={self.honest_sites}."
        # Whether a file can be read in some other way would say something of its rows, for free.
        if self.max_epsilon and (run.encoding, run.sheet) != (self.encoding, self.sheet):
            yield "With max_epsilon, only its site.toml can give an encoding or a sheet."


def _require_allowed(key: str, value: object, allowed: Sequence[str]) -> None:
    if value and value not in allowed:
        raise InputError(
            f"{key}={value} is not allowed here. The site's owner can name it as "
            f"allow_{key} in site.toml."
        )


def refuse_site_forming(settings: Mapping[str, object]) -> None:
    for key in filter(settings.get, SITE_FORMING):
        raise InputError(
            f"The setting '{key}' forms simulated sites, and a deployed site is its whole file. "
            "Leave it out, and submit with `fairshift deploy run`."
        )
