"""Gathers the public names, for the package to hand out when one is first used."""

from streamctl.application.evidence import Clues as Clues
from streamctl.application.reach import Until as Until
from streamctl.errors import StreamctlError as StreamctlError
from streamctl.model.query import Query as Query
from streamctl.model.task import TaskId as TaskId
from streamctl.model.version import KafkaVersion as KafkaVersion
from streamctl.operations.discover import discover as discover
from streamctl.operations.discover import save_layout as save_layout
from streamctl.operations.inspect.changelog import ChangelogRequest as ChangelogRequest
from streamctl.operations.inspect.changelog import replay_store as replay_store
from streamctl.operations.inspect.local import LocalState as LocalState
from streamctl.operations.inspect.local import list_stores as list_stores
from streamctl.operations.inspect.local import open_store as open_store
from streamctl.operations.reset.apply import apply_reset as apply_reset
from streamctl.operations.reset.plan import plan_reset as plan_reset
from streamctl.operations.reset.values import ResetRequest as ResetRequest
from streamctl.operations.restore.apply import apply_restore as apply_restore
from streamctl.operations.restore.plan import plan_restore as plan_restore
from streamctl.operations.restore.values import RestoreRequest as RestoreRequest
from streamctl.operations.sources import open_cluster as open_cluster
from streamctl.operations.sources import open_log_dirs as open_log_dirs
from streamctl.settings.connection import Connection as Connection
