"""Sending messages and waiting for their replies."""

import time

from flwr.app import Message
from flwr.serverapp import Grid

SHORTEST_PAUSE, LONGEST_PAUSE = 0.004, 1.0
PAUSE_SHARE = 0.03
"""Of the time waited so far, so that a reply lies unread for a small part of its round."""


def exchange(grid: Grid, messages: list[Message], timeout: float) -> list[Message]:
    """`send_and_receive`, which in Flower's own grids looks for replies only every 0.1 or 3 s."""
    if not messages:
        return []
    if not type(grid).__module__.startswith("flwr."):
        return list(grid.send_and_receive(messages, timeout=timeout))
    began, replies = time.monotonic(), list[Message]()
    awaited = set(grid.push_messages(messages))
    while awaited and (waited := time.monotonic() - began) < timeout:
        time.sleep(min(max(PAUSE_SHARE * waited, SHORTEST_PAUSE), LONGEST_PAUSE))
        replies += grid.pull_messages(awaited)
        awaited -= {reply.metadata.reply_to_message_id for reply in replies}
    return replies
