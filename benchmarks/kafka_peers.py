"""The two workers that driftline's is compared with: python kafka_peers.py PEER BOOTSTRAP NAME N

Both keep river's tree and the waiting rows in plain memory, so they pay nothing for a state that
survives a crash. Each exits after N events and their labels.
"""

import json
import sys
import tempfile

from river.tree import HoeffdingTreeClassifier


class Learner:
    def __init__(self):
        self.tree, self.waiting, self.early = HoeffdingTreeClassifier(), {}, {}
        self.learned = 0

    def take(self, message):
        """The answer to an event, or None for a label."""
        row_id = message.pop("id")
        if "y" in message:
            self.early[row_id], answer = message["y"], None
        else:
            self.waiting[row_id] = message
            shares = self.tree.predict_proba_one(message)
            answer = {
                "id": row_id,
                "prediction": max(shares, key=shares.get, default=None),
                "probabilities": {str(label): share for label, share in shares.items()},
            }
        if row_id in self.waiting and row_id in self.early:
            self.tree.learn_one(self.waiting.pop(row_id), self.early.pop(row_id))
            self.learned += 1
        return answer


def hand_written(bootstrap, name, events):
    """At least once, with the client's defaults."""
    from kafka import KafkaConsumer, KafkaProducer

    topics = f"{name}.events", f"{name}.labels"
    consumer = KafkaConsumer(
        *topics, bootstrap_servers=bootstrap, group_id=name, auto_offset_reset="earliest"
    )
    producer, learner = KafkaProducer(bootstrap_servers=bootstrap), Learner()
    for record in consumer:
        if answer := learner.take(json.loads(record.value)):
            producer.send(f"{name}.predictions", json.dumps(answer).encode(), record.key)
        if learner.learned == events:
            break
    producer.close()
    consumer.close()


def quix(bootstrap, name, events):
    """Exactly once, for its output."""
    from quixstreams import Application

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            bootstrap,
            consumer_group=name,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            state_dir=folder,
            loglevel="WARNING",
        )
        inputs = [app.dataframe(app.topic(f"{name}.{role}")) for role in ("events", "labels")]
        learner = Learner()

        def take(message):
            answer = learner.take(message)
            if learner.learned == events:
                app.stop()
            return answer

        answers = inputs[0].concat(inputs[1]).apply(take).filter(bool)
        answers.to_topic(app.topic(f"{name}.predictions"))
        app.run()


if __name__ == "__main__":
    peer, bootstrap, name, events = sys.argv[1:]
    {"hand-written": hand_written, "quix": quix}[peer](bootstrap, name, int(events))
