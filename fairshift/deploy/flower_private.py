"""Every name that a deployment takes from outside Flower's public API. Any release may move one.

Flower has no public way to admit a node, submit a run, or answer with an installed ClientApp.
"""

from flwr.cli.build import build_fab_from_disk
from flwr.common.constant import SubStatus
from flwr.common.serde import user_config_to_proto
from flwr.proto.control_pb2 import (
    ListNodesRequest,
    ListRunsRequest,
    RegisterNodeRequest,
    StartRunRequest,
    StopRunRequest,
    StreamLogsRequest,
    UnregisterNodeRequest,
)
from flwr.proto.fab_pb2 import Fab
from flwr.proto.message_pb2 import PullObjectRequest, PullObjectResponse
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

__all__ = [
    "AcquireTaskRequest",
    "ControlHttpClient",
    "Fab",
    "HeartbeatSender",
    "ListNodesRequest",
    "ListRunsRequest",
    "PullObjectRequest",
    "PullObjectResponse",
    "RegisterNodeRequest",
    "RuntimeHttpClient",
    "RuntimeTokenHttpInterceptor",
    "StartRunRequest",
    "StopRunRequest",
    "StreamLogsRequest",
    "SubStatus",
    "TaskType",
    "UnregisterNodeRequest",
    "build_fab_from_disk",
    "make_task_heartbeat_fn_http",
    "public_key_to_bytes",
    "pull_task_input",
    "push_message",
    "push_task_output",
    "user_config_to_proto",
]
