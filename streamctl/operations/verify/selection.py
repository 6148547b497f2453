"""Which stores a request is about."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from streamctl.errors import AbsentError, NotFoundError
from streamctl.model.names import suggestion
from streamctl.model.task import TaskId
from streamctl.operations.verify.values import VerifyRequest

T = TypeVar("T")


def select(
    found: Mapping[tuple[TaskId, str], T], request: VerifyRequest, application_dir: Path
) -> dict[tuple[TaskId, str], T]:
    """Ordered by task and store. A filter that matches nothing is an error, since nothing would pass for all."""
    if not found:
        raise AbsentError(
            f"{application_dir} holds no store.", "Stores that are kept in memory leave nothing to check."
        )
    tasks = {task for task, _ in found}
    if lacking := [str(task) for task in request.tasks if task not in tasks]:
        raise NotFoundError(
            f"There is no store of task {lacking[0]} in {application_dir}.", suggestion(lacking[0], map(str, tasks))
        )
    places = sorted(place for place in found if not request.tasks or place[0] in request.tasks)
    names = {name for _, name in places}
    if lacking := [name for name in request.stores if name not in names]:
        where = "those tasks of " if request.tasks else ""
        raise NotFoundError(
            f"There is no store {lacking[0]} in {where}{application_dir}.", suggestion(lacking[0], names)
        )
    return {place: found[place] for place in places if not request.stores or place[1] in request.stores}
