import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from driftline.detectors.windowing import two_sample


@st.composite
def pairs(draw):
    """Two samples, often full of ties."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    size, shift = draw(st.integers(3, 160)), draw(st.sampled_from([0, 0.3, 2]))
    samples = np.array([rng.normal(size=size), rng.normal(shift, 1 + shift, size)])
    return samples.round(draw(st.sampled_from([0, 1, 9])))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(pairs())
def test_kolmogorov_smirnov(pair):
    (gap,), (p,) = two_sample.kolmogorov_smirnov(*pair[:, None])
    expected = stats.ks_2samp(*pair, method="exact")
    assert (gap, p) == pytest.approx((expected.statistic, expected.pvalue), rel=1e-4)
    limit = two_sample.kolmogorov_smirnov(*pair[:, None], exact=False)[1]
    assert limit == pytest.approx(stats.kstwobign.sf(gap * np.sqrt(pair.shape[1] / 2)))


@given(pairs())
def test_rank_sum(pair):
    assume(np.ptp(pair) > 0)
    expected = stats.mannwhitneyu(*pair, method="asymptotic").pvalue
    assert two_sample.rank_sum(*pair[:, None])[1] == pytest.approx(expected)


@given(pairs())
def test_welch_levene_and_shapiro_wilk(pair):
    assume(min(len(set(sample)) for sample in pair) > 2)
    welch = stats.ttest_ind(pair[1], pair[0], equal_var=False)
    assert np.ravel(two_sample.welch(*pair[:, None])) == pytest.approx(tuple(welch))
    assert np.ravel(two_sample.levene(*pair[:, None])) == pytest.approx(tuple(stats.levene(*pair)))
    shapiro = np.ravel(two_sample.shapiro_wilk(pair[:1]))
    assert shapiro == pytest.approx(tuple(stats.shapiro(pair[0])), rel=1e-4, abs=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("test", ["kolmogorov_smirnov", "rank_sum", "welch", "levene"])
def test_equal_constants_do_not_differ(test):
    assert getattr(two_sample, test)(*np.full((2, 1, 50), 0.1))[1] == 1
