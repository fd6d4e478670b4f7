"""Where a shard begins to read, and the losses that it refuses to pass over in silence."""

import logging

from driftline.adapters.kafka.clients.base import Admin, Offsets
from driftline.adapters.kafka.frames import Position
from driftline.adapters.kafka.layout import TopicLayout
from driftline.adapters.settings.kafka import WorkerSettings
from driftline.core.errors import StateError

log = logging.getLogger(__name__)


def starting_offsets(
    admin: Admin, settings: WorkerSettings, layout: TopicLayout, shard: int, saved: Position | None
) -> Offsets:
    """An offset for each of the shard's inputs."""
    inputs = layout.inputs(shard)
    starts, ends = admin.offsets(inputs, "start"), admin.offsets(inputs, "end")
    if saved is None:
        known = _first_offsets(admin, settings, layout, shard)
    else:
        _check_layout(settings, layout, saved)
        known = saved.by_partition
    offsets = {partition: known.get(partition, starts[partition]) for partition in inputs}
    for partition, offset in offsets.items():
        start, end = starts[partition], ends[partition]
        if not start <= offset <= end:
            _report_loss(
                settings,
                f"{partition} was read up to offset {offset}, but now runs from {start} to {end}: "
                "messages were deleted unread, or the topic was made anew",
                "go on from its oldest message",
            )
            offsets[partition] = start
    return offsets


def _first_offsets(
    admin: Admin, settings: WorkerSettings, layout: TopicLayout, shard: int
) -> Offsets:
    inputs, topics = layout.inputs(shard), layout.topics
    from_end = settings.start_from == "latest"
    # Commands from before the pipeline began were meant for some other model.
    offsets = admin.offsets([p for p in inputs if from_end or p.topic == topics.commands], "stable")
    committed = admin.committed(settings.name)
    read_before = {p: committed[p] for p in inputs if committed.get(p) and p not in offsets}
    if read_before:
        _report_loss(
            settings,
            f"the group {settings.name} has read {next(iter(read_before))} before, but "
            f"{topics.state} holds no state for shard {shard}",
            "go on from the group's offsets with a new model",
        )
    return offsets | read_before


def _check_layout(settings: WorkerSettings, layout: TopicLayout, saved: Position) -> None:
    topics = layout.topics
    if saved.shards != layout.shards:
        raise StateError(
            f"{topics.state} has {layout.shards} partitions, but the pipeline began with "
            f"{saved.shards} shard(s) and cannot be split; start one under another --name"
        )
    partitions = layout.counts[topics.events]
    if layout.shards > 1 and partitions != saved.partitions:
        _report_loss(
            settings,
            f"{topics.events} went from {saved.partitions} to {partitions} partitions, so labels "
            "of earlier events may reach the wrong shard",
            "go on without those labels",
        )


def _report_loss(settings: WorkerSettings, problem: str, remedy: str) -> None:
    if not settings.accept_loss:
        raise StateError(f"{problem}; to {remedy}, run once with --accept-loss")
    log.warning("%s; going on, as --accept-loss allows", problem)
