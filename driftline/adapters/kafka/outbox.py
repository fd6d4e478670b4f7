"""Feeds messages to the learner, and keeps what is to be produced in return."""

from collections import defaultdict

import msgspec

from driftline.adapters.codecs.answers import encode_each
from driftline.adapters.codecs.messages import Decoder, Rejected
from driftline.adapters.kafka.clients.base import Message, Writer
from driftline.adapters.kafka.decoding import decode
from driftline.adapters.kafka.merge import Slice
from driftline.adapters.live.journal import Command
from driftline.adapters.live.learner import Learner
from driftline.adapters.settings.kafka import Topics
from driftline.core.errors import DriftlineError
from driftline.core.limits import MAX_TEXT

QUOTED_BYTES = 64 << 10  # of a rejected message; escaped, it still fits in a message

_encode = msgspec.json.Encoder().encode


class Outbox:
    def __init__(self, learner: Learner, topics: Topics, shard: int) -> None:
        self._learner, self._topics, self._shard = learner, topics, shard
        options = learner.stealthy.options
        self._decoder = Decoder(options.id_field, str(options.target))
        self.records: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)

    def feed(self, messages: Slice) -> None:
        """Always journals an entry, so that the offsets advance even if all are rejected."""
        for command in messages.commands:
            self._obey(command)
        batch, events, labels, rejected = decode(self._decoder, messages)
        for message, error in rejected:
            self._dead_letter(message, error)
        predictions = self._learner.process(batch, skip_bad=True)
        keys = map(str.encode, map(str, predictions.ids))
        self.records[self._topics.predictions] += zip(keys, encode_each(predictions), strict=True)
        for refusal in predictions.rejected:
            source = (labels if refusal.is_label else events)[refusal.index]
            self._dead_letter(source, Rejected(refusal.reason, refusal.field))

    def collect_events(self) -> None:
        for event in self._learner.new_events():
            fields = msgspec.to_builtins(event) | {"shard": self._shard}
            self.records[self._topics.drift].append((b"%d" % self._shard, _encode(fields)))

    def write(self, writer: Writer) -> None:
        """Add everything to the open transaction."""
        for topic, records in self.records.items():
            writer.send(topic, records)
        self.records.clear()

    def _obey(self, message: Message) -> None:
        try:
            self._learner.command(msgspec.json.decode(message.value or b"", type=Command))
        except (msgspec.DecodeError, UnicodeDecodeError, DriftlineError) as error:
            self._dead_letter(message, Rejected(str(error)))

    def _dead_letter(self, message: Message, error: Rejected) -> None:
        topic, number = message.partition
        letter = {
            "reason": str(error)[: 2 * MAX_TEXT],
            "topic": topic,
            "partition": number,
            "offset": message.offset,
            "key": _quoted(message.key),
            "value": _quoted(message.value),
        }
        key = f"{topic}:{number}:{message.offset}".encode()
        self.records[self._topics.dead_letters].append((key, _encode(letter)))


def _quoted(data: bytes | None) -> str | None:
    return None if data is None else data[:QUOTED_BYTES].decode(errors="replace")
