"""Fixed point and masks, by themselves."""

import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift.aggregation.identity import MOST_MEMBERS, Keyring
from fairshift.aggregation.masks import Masker, unmask
from fairshift.errors import Refusal, RunError
from fairshift.queries import fixed_point
from fairshift.queries.fixed_point import (
    LARGEST,
    STEP,
    from_limbs,
    from_words,
    to_limbs,
    to_words,
)
from tests.support.uniformity import is_uniform

SITES = "bergen", "oslo", "tromso"
WORDS = np.arange(4096, dtype=np.uint64)


@pytest.fixture
def maskers():
    return {site: Masker(Keyring.simulated(site, SITES), {}) for site in SITES}


@pytest.fixture
def offers(maskers):
    return {site: masker.offer("run") for site, masker in maskers.items()}


def replies(maskers, offers, sequence=1, request=b"weights"):
    return [one.pad("run", sequence, offers, request).mask(WORDS) for one in maskers.values()]


@given(st.lists(st.floats(-LARGEST, LARGEST, exclude_min=True, exclude_max=True), min_size=1))
def test_a_total_is_exact_but_for_half_a_step_a_site_and_a_floats_last_bit(values):
    words = sum(to_words({"x": ()}, {"x": np.array(value)}) for value in values)
    exact, found = math.fsum(values), from_words({"x": ()}, words)["x"]
    assert abs(found - exact) <= len(values) * STEP / 2 + 2 * math.ulp(max(abs(exact), 2**-20))


def test_the_largest_terms_of_the_most_members_do_not_overflow():
    assert MOST_MEMBERS <= 2**fixed_point.HEADROOM
    terms = {"x": np.array([LARGEST - 1, 1 - LARGEST])}
    words = to_words({"x": (2,)}, terms) * np.uint64(MOST_MEMBERS)
    assert from_words({"x": (2,)}, words)["x"].tolist() == (MOST_MEMBERS * terms["x"]).tolist()


@pytest.mark.parametrize("value", [np.nan, np.inf, -LARGEST, 1e300])
def test_a_site_refuses_a_value_that_words_cannot_hold(value):
    with pytest.raises(Refusal, match="too large to mask"):
        to_words({"x": (2,)}, {"x": np.array([0, value])})


@pytest.mark.parametrize("terms", [{}, {"x": np.zeros(3)}, {"x": np.zeros(2), "y": np.zeros(1)}])
def test_a_site_sends_the_terms_that_were_asked_for_or_none(terms):
    with pytest.raises(Refusal, match="not those"):
        to_words({"x": (2,)}, terms)


@given(st.lists(st.integers(1 - 2**160, 2**160 - 1), min_size=1, max_size=MOST_MEMBERS))
def test_wide_integers_add_up_exactly(integers):
    assert from_limbs(to_limbs(integers, 3).sum(0, keepdims=True)) == [sum(integers)]
    with pytest.raises(Refusal):
        to_limbs([2**160], 3)


def test_masks_cancel_in_any_order_and_hide_all_short_of_the_total(maskers, offers):
    sent = replies(maskers, offers)
    for order in permutations(sent):
        assert (unmask(order) == 3 * WORDS).all()
    assert not is_uniform(WORDS)
    assert all(is_uniform(one) and is_uniform(sum(sent) - one) for one in sent)


def test_no_two_questions_share_a_stream(maskers, offers):
    first, second = replies(maskers, offers, 1), replies(maskers, offers, 2)
    assert is_uniform(first[0] - second[0])
    again = {site: masker.offer("run") for site, masker in maskers.items()}
    assert is_uniform(first[0] - replies(maskers, again, 1)[0])


def test_sites_that_got_different_questions_add_up_to_noise(maskers, offers):
    sent = [
        masker.pad("run", 1, offers, b"other" if site == "oslo" else b"weights").mask(WORDS)
        for site, masker in maskers.items()
    ]
    assert is_uniform(sum(sent))
    with pytest.raises(RunError, match="did not cancel"):
        unmask(sent)


def test_a_sequence_number_and_a_pad_serve_once(maskers, offers):
    pad = maskers["oslo"].pad("run", 2, offers, b"weights")
    for sequence in (1, 2):
        with pytest.raises(Refusal, match="answers each once"):
            maskers["oslo"].pad("run", sequence, offers, b"other weights")
    pad.mask(WORDS)
    with pytest.raises(Refusal, match="have been used"):
        pad.mask(WORDS)


def test_only_the_pinned_members_latest_offers_for_this_run_serve(maskers, offers):
    def refused(reason, **changed):
        listed = {site: offer for site, offer in (offers | changed).items() if offer}
        with pytest.raises(Refusal, match=reason):
            maskers["oslo"].pad("run", 1, listed, b"weights")

    def offer(site, members=SITES, run="run"):
        return Masker(Keyring.simulated(site, members), {}).offer(run)

    refused("members are not those", tromso=None)
    refused("members are not those", extra=offer("extra", (*SITES, "extra")))
    refused("tromso is not signed", tromso=offers["bergen"])
    refused("tromso is not signed", tromso=offer("tromso", run="another"))
    swapped = offers["tromso"].model_copy(update={"key": offer("tromso").key})
    refused("tromso is not signed", tromso=swapped)
    refused("tromso has pinned other members", tromso=offer("tromso", (*SITES, "extra")))
    refused("not its latest", oslo=offer("oslo"))
    assert (unmask(replies(maskers, offers)) == 3 * WORDS).all()
    with pytest.raises(Refusal, match="members are not those"):
        maskers["oslo"].pad("run", 2, {"oslo": offers["oslo"]}, b"weights")
