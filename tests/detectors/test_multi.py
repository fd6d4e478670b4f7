import numpy as np
import pytest

from driftline.core.errors import SettingError
from driftline.detectors import create
from tests.detectors.streams import drifts, reloaded


def member(column):
    return {"name": "page_hinkley", "target_feat": column, "threshold": 5}


def spiked(*rows):
    """Column i spikes at `rows[i]`, where a member that watches it fires."""
    x = np.zeros((200, len(rows)))
    x[rows, range(len(rows))] = 100
    return x


@pytest.mark.parametrize(
    ("combination", "spikes", "expected"),
    [
        ("or", (50, 55, 120), [50, 55, 120]),
        ("and", (50, 55, 59), [59]),
        ("and", (50, 55, 60), []),
        ("fuzzy", (50, 54, 120), [54]),  # 0.6 + 1 > 1.5
        ("fuzzy", (50, 55, 120), []),
        ("fuzzy", (50, 51, 52), [51]),  # a drift forgets the votes
    ],
)
def test_combinations(combination, spikes, expected):
    detector = create("multi", drifter_list=list(map(member, range(3))), combination=combination)
    x = spiked(*spikes)
    signals = detector.update_many(x[:53])
    assert drifts(np.append(signals, reloaded(detector).update_many(x[53:]))) == expected


def test_named_members_report_their_own_alarms():
    members = {"price": member("a"), "mean": create("page_hinkley", threshold=5), "rows": "ks"}
    detector = create("multi", drifter_list=members)
    x = spiked(50, 120)
    detector.update_many({"a": x[:121, 0], "b": x[:121, 1]})
    assert detector.detections == {"price": 1, "mean": 2, "rows": 0}
    assert detector.last_drifts == {"price": False, "mean": True, "rows": False}
    assert [alarm.columns for alarm in detector.alarms] == [(0,), ()]


@pytest.mark.parametrize("members", [[], ["ddm"], ["nothing"], [{"alpha": 0.1}], 3])
def test_bad_members_are_refused(members):
    with pytest.raises(SettingError):
        create("multi", drifter_list=members)
