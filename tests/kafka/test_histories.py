from tests.features.streams import live_stream

DELAY = 20


def test_a_restarted_worker_gives_the_features_of_a_backtest(pipeline):
    rows, labels, expected = live_stream(delay=DELAY)
    pipeline.create()
    for first, stop in ((0, 500), (500, 1_000), (1_000, len(rows))):
        messages = []
        for row in range(first, stop):
            messages.append(pipeline.message("events", rows[row]))
            if (due := row - DELAY) >= 0:
                messages.append(pipeline.message("labels", {"id": due, "y": labels[due]}))
        pipeline.send(messages)
        pipeline.drain(time="at", with_histories=True, detector="auto", policy="auto")
    served = sorted(pipeline.read("predictions"), key=lambda answer: answer["id"])
    assert [answer.get("histories") for answer in served] == expected
    assert pipeline.loop().status().entities == ["customer"]
