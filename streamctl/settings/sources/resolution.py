"""From a file of any form, and -X, to Kafka's own names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamctl.settings.sources.documents import Document, read_documents
from streamctl.settings.sources.entries import Entry, trimmed
from streamctl.settings.sources.providers import Providers
from streamctl.settings.sources.scope import with_lists_joined
from streamctl.settings.sources.spring import ACTIVE, set_by_other_profiles, spring_scope
from streamctl.settings.sources.unread import refuse_if_not_read, unread_settings, without_templates

_SPRING = re.compile(r"spring[._]", re.IGNORECASE)
_QUARKUS = re.compile(r"(%[\w,-]+\.)?(quarkus\.|kafka-streams\.|kafka\.(bootstrap\.servers|security\.protocol)$)")


@dataclass(frozen=True)
class Resolution:
    settings: Mapping[str, Entry]
    written: Sequence[Entry] = ()
    """All that the file and -X hold, in force or not."""
    form: str = "kafka"
    profiles: Sequence[str] = ()
    applications: Sequence[Mapping[str, Entry]] = ()
    """What each application has of its own, if the file has several and none was chosen."""
    imports: Entry | None = None
    """The entry that names other files of settings, which are not read."""
    by_profile: Mapping[str, Entry] = field(default_factory=dict)
    """What Spring's other profiles would set, if none was named. A deployment names its profile outside the file."""


def resolve(
    file: Path | None, assigned: Mapping[str, str], application_id: str | None, used: Callable[[str], bool]
) -> Resolution:
    """A provider is asked only for what is `used`, so that no other secret is read."""
    documents = read_documents(file) if file else []
    given = [Entry(name, value, "-X") for name, value in assigned.items()]
    entries = [entry for document in documents for entry in document]
    if file and not any(_SPRING.match(entry.name) or _QUARKUS.match(entry.name) for entry in entries):
        refuse_if_not_read(file, [entry for document in documents for entry in with_lists_joined(document)])
    found = _translated(file, documents, given)
    overrides = {entry.name: entry for entry in given}
    providers = Providers({**found.settings, **overrides})

    def filled(settings: Mapping[str, Entry]) -> dict[str, Entry]:
        return without_templates(
            {name: providers.fill(each) if used(name) else each for name, each in settings.items()}
        )

    common, applications = filled(found.settings), [filled(each) for each in found.applications]
    wanted = application_id if application_id is not None else assigned.get("application.id")
    own, undecided = _chosen(common, applications, wanted)
    if undecided:
        common.pop("application.id", None)
    settings = {**common, **own, **filled(overrides)}
    return replace(found, settings=settings, written=[*entries, *given], applications=undecided)


def _translated(file: Path | None, documents: Sequence[Document], given: Document) -> Resolution:
    entries = [entry for document in documents for entry in document]
    names = [entry.name for entry in (*entries, *given)]
    spring, quarkus = [name for name in names if _SPRING.match(name)], list(filter(_QUARKUS.match, names))
    # Spring applications have their own kafka.* names, and Quarkus reads some of Spring's.
    if spring and (any("kafka" in name.lower() for name in spring) or not any("quarkus." in name for name in quarkus)):
        from streamctl.settings.sources.spring import spring_settings
        from streamctl.settings.sources.spring_binder import spring_functions

        scope, profiles = spring_scope(file, documents, given)
        others = set_by_other_profiles(file, documents, profiles) if file and not scope.get(ACTIVE) else {}
        imports = scope.get("spring.config.import")
        return Resolution(spring_settings(scope), (), "spring", profiles, spring_functions(scope), imports, others)
    if quarkus:
        from streamctl.settings.sources.quarkus import quarkus_scope, quarkus_settings

        scope, profiles = quarkus_scope(file, documents, given)
        return Resolution(quarkus_settings(scope), (), "quarkus", profiles, (), scope.get("quarkus.config.locations"))
    joined = [entry for document in documents for entry in with_lists_joined(document)]
    plain = {entry.name: replace(entry, value=trimmed(entry.value)) for entry in joined}
    return Resolution(unread_settings([*joined, *given]) | plain)


def _chosen(
    common: Mapping[str, Entry], applications: Sequence[Mapping[str, Entry]], wanted: str | None
) -> tuple[Mapping[str, Entry], Sequence[Mapping[str, Entry]]]:
    """The own settings of the application that is meant, or else those of all that could be."""
    shared = {"application.id": common["application.id"]} if "application.id" in common else {}
    applications = [{**shared, **each} for each in applications]
    if wanted is not None:
        return next((each for name in (wanted, None) for each in applications if id_of(each) == name), {}), ()
    if len(applications) > 1:
        return {}, applications
    return (applications[0] if applications else {}), ()


def id_of(application: Mapping[str, Entry]) -> str | None:
    return application["application.id"].value if "application.id" in application else None
