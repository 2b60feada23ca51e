"""The rule of docs/statistics.md, row by row and slowly. It shares no code with the product."""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from unittest.mock import patch

import numpy as np
from scipy import stats
from statsmodels.stats import multitest


@patch("gc.collect", lambda: 0)
def multipletests(*arguments, **keywords):
    """statsmodels collects garbage in each call, which takes a second in a large process."""
    return multitest.multipletests(*arguments, **keywords)


@dataclass
class Claim:
    hit: np.ndarray
    """With ties counted in."""
    promise: np.ndarray | float
    role: str = "tested"
    strict: np.ndarray | None = None
    """With ties counted out."""
    highest: np.ndarray | None = None
    """The upper end of a promise that is a range."""
    rows: np.ndarray | bool = True
    rounding: np.ndarray | float = 0.0
    """How far each promise may have been rounded."""
    lower_tail: bool = False
    cells: np.ndarray | None = None
    """Each row's smallest band of the promise."""
    censored: bool = False


def rounding_of(p, among=None):
    among = p if among is None else among
    per = next((n for n in (100, 1000) if np.allclose(among * n, np.round(among * n))), 0)
    ticks, error = set(np.round(among * per).astype(int).ravel()), np.zeros(per + 1)
    for _, pairs in groupby(enumerate(sorted(ticks)), lambda pair: pair[1] - pair[0]):
        run = [tick for _, tick in pairs]
        if per and (len(run) >= 4 or {0, per} & {*run} or len(run) == len(ticks) > 1):
            error[run] = 0.5 / per
    return error[np.round(p * per).astype(int)]


def banded(claim, by):
    """The claim over all rows, then in each band that is neither empty nor a repeat."""
    found = [replace(claim, rows=np.ones(len(by), bool))]
    families = [np.quantile(by, np.arange(1, parts) / parts) for parts in (2, 4, 8)]
    for index, cuts in enumerate([*families, [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]]):
        for low, high in pairwise([-1, *cuts, 2]):
            rows = (low < by) & (by <= high)
            if rows.any() and not any((rows == other.rows).all() for other in found):
                role = "half" if index == 0 and claim.role == "headline" else "tested"
                found.append(replace(claim, rows=rows, role=role))
    cells = np.unique([own.rows for own in found], axis=1, return_inverse=True)[1].ravel()
    return [replace(own, cells=cells) for own in found]


def between(y, lower, upper, level, role):
    inside, strict = (lower <= y) & (y <= upper), (lower < y) & (y < upper)
    return Claim(inside, level, role, strict)


def pit_claims(start, end):
    def up_to(level):
        if start is end:
            return 1.0 * (end <= level)
        return stats.uniform(start, end - start).cdf(level)

    central = [
        Claim(up_to((1 + c) / 2) - up_to((1 - c) / 2), c, "headline" if c == 0.8 else "tested")
        for c in (0.8, 0.5, 0.9, 0.95)
    ]
    return central + [Claim(up_to(t), t, lower_tail=t < 0.5) for t in (0.05, 0.25, 0.5, 0.75, 0.95)]


def class_claims(y, members):
    """`members` has an axis for members, rows and classes."""
    mean, low, high = members.mean(axis=0), members.min(axis=0), members.max(axis=0)
    top = np.arange(len(y)), mean.argmax(axis=1)
    rounding = rounding_of(mean[top], mean)
    found = banded(
        Claim(top[1] == y, low[top], "headline", highest=high[top], rounding=rounding), mean[top]
    )
    cuts = [0.01, 0.03, 0.1, 0.3, 0.5, 0.9]
    ranges = [*((-1, cut) for cut in cuts[:4]), *((cut, 2) for cut in cuts[2:])]
    for k, (least, most) in enumerate(zip(low.T, high.T, strict=True)):
        claim = Claim(y == k, least, "aside", highest=most, rounding=rounding_of(least, mean))
        in_bands = {(rows := (a < least) & (least <= b)).tobytes(): rows for a, b in ranges}
        cells = np.searchsorted(cuts, least)
        found += [claim, *(replace(claim, rows=rows, cells=cells) for rows in in_bands.values())]
    return found


def cut_claims(y, p):
    found = [c for c in class_claims(y, p[None]) if c.role != "aside" or c.rows is True]
    cuts = [0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97]
    ranges = [*((-1, cut) for cut in cuts[:4]), *((cut, 2) for cut in cuts[3:])]
    for k, promise in enumerate(p.cumsum(axis=1).T[:-1]):
        claim, cells = Claim(y <= k, promise), np.searchsorted(cuts, promise)
        in_bands = {(rows := (a < promise) & (promise <= b)).tobytes(): rows for a, b in ranges}
        found += [claim, *(replace(claim, rows=rows, cells=cells) for rows in in_bands.values())]
    return found


def starting(frame, prefix):
    return frame[[name for name in frame if name.startswith(prefix)]]


def claims_of(kind, frame, options):
    y = frame["y"].to_numpy() if "y" in frame else None
    if kind == "interval":
        lower, upper = frame["lower"].to_numpy(), frame["upper"].to_numpy()
        if options["level"] != "level":
            return [between(y, lower, upper, options["level"], "headline")]
        level = frame["level"].to_numpy()
        return banded(between(y, lower, upper, level, "headline"), level)
    if kind == "quantile":
        q = {float(name[1:]): frame[name].to_numpy() for name in starting(frame, "q")}
        return [
            between(y, q[t], q[round(1 - t, 6)], 1 - 2 * t, "headline" if t == 0.1 else "tested")
            for t in q
            if t < 0.5
        ] + [Claim(y <= q[t], t, strict=y < q[t], lower_tail=t < 0.5) for t in q]
    if kind == "distribution" and "mean" in frame:
        counts = stats.poisson(frame["mean"])
        zero = banded(Claim(y == 0, counts.pmf(0)), counts.pmf(0))
        return pit_claims(counts.cdf(y - 1), counts.cdf(y)) + zero
    if kind == "distribution":
        pit = stats.norm(frame["mu"], frame["sigma"]).cdf(y)
        return pit_claims(pit, pit)
    if kind == "samples":
        draws = starting(frame, "draw_").to_numpy().T
        slots = len(draws) + 1
        return pit_claims((draws < y).sum(axis=0) / slots, ((draws <= y).sum(axis=0) + 1) / slots)
    if kind == "binary":
        p = frame["p"].to_numpy()
        return banded(Claim(y == 1, p, "headline", rounding=rounding_of(p)), p)
    if kind in ("multiclass", "credal"):
        prefixes = ["p_"] if kind == "multiclass" else ["m0_p_", "m1_p_", "m2_p_"]
        tables = [starting(frame, prefix) for prefix in prefixes]
        classes = [name.removeprefix(prefixes[0]) for name in tables[0]]
        return class_claims(np.array([classes.index(label) for label in y]), np.array(tables))
    if kind == "ordinal":
        table = starting(frame, "p_")
        return cut_claims(np.array([list(table).index(f"p_{x}") for x in y]), table.to_numpy())
    if kind == "set":
        inside = [a in b.split("|") for a, b in zip(y, frame["prediction_set"], strict=True)]
        return [Claim(np.array(inside), options["level"], "headline")]
    time, event, rate = (frame[name].to_numpy() for name in ("time", "event", "rate"))
    hit = np.where(time >= 1, 0, np.where(event, 1, 1 - np.exp(-rate) / np.exp(-rate * time)))
    risk = 1 - np.exp(-rate)
    return banded(Claim(hit, risk, "headline", censored=True), risk)


def edges(promised, odds, gap):
    low, high = (promised * f / (promised * f + 1 - promised) for f in (1 / odds, odds))
    return max(min(low, promised - gap), 0), min(max(high, promised + gap), 1)


def weighted(claim, rows, weights, h, observed, promised):
    """The effective rows for intervals, and for a rejection."""
    w, cells = weights[rows], np.zeros(len(rows), int) if claim.cells is None else claim.cells
    hit, promise = (np.broadcast_to(x, len(rows)) * 1.0 for x in (claim.hit, claim.promise))
    means, heavy, uneven = [], [], []
    for own, in_file, expected in ((h, hit, promise), (1 - h, 1 - hit, 1 - promise)):
        count, total = np.bincount(cells, in_file), np.bincount(cells, weights * in_file)
        with np.errstate(all="ignore"):
            overall = total.sum() / count.sum() if claim.cells is not None else np.nan
            lacking = np.fmax(np.bincount(cells, weights) / np.bincount(cells), overall)
            usual = np.where(count > 1e-11, total / count, lacking)[cells][rows]
            usual = (w * expected[rows]) @ usual / (w @ expected[rows])
        mean, size = (
            (w @ own / own.sum(), (w * w) @ own / (w @ own)) if own.sum() > 1e-11 else (np.nan,) * 2
        )
        means, heavy, uneven = (
            [*means, np.fmax(mean, usual)],
            [*heavy, size],
            [*uneven, size / mean],
        )
    divisor = np.nanmax(uneven) * max(
        (1 - x) * means[0] + x * means[1] for x in (observed, promised)
    )
    if claim.cells is not None and 0 < promised < 1:
        own = cells[rows]
        with np.errstate(all="ignore"):
            chance = (np.bincount(own, w * promise[rows]) / np.bincount(own, w))[own]
        variance = w @ (chance * (1 - chance) * ((1 - chance) * means[0] + chance * means[1]))
        divisor = max(divisor, np.nanmax(uneven) * variance / (w.sum() * promised * (1 - promised)))
    return w.sum() / divisor, w.sum() / np.fmax(divisor, heavy[int(observed < promised)])


def check(claim, rows, w, cluster, options):
    """Steps 1 to 4, for one claim in one slice. None if there is nothing to test."""
    totals = None if cluster is None else np.bincount(cluster, rows * w)
    size_of_slice, weights = (rows * w).sum(), w
    rows = rows & claim.rows
    if not rows.any():
        return None
    strict = claim.hit if claim.strict is None else claim.strict
    highest = claim.promise if claim.highest is None else claim.highest
    most, fewest, low, high, w, rounding = (
        np.broadcast_to(x, len(rows))[rows].astype(float)
        for x in (claim.hit, strict, claim.promise, highest, w, claim.rounding)
    )

    def nearest(start, end, target):
        a, b = np.average(start, weights=w), np.average(end, weights=w)
        return start + (end - start) * (np.clip((target - a) / (b - a), 0, 1) if b > a else 0)

    h = nearest(fewest, most, np.average(low, weights=w))
    pi = nearest(low, high, np.average(h, weights=w))
    observed, promised = np.average(h, weights=w), np.average(pi, weights=w)
    n = sure = len(w)
    if np.ndim(weights):
        n, sure = weighted(claim, rows, weights, h, observed, promised)
    if claim.censored:
        f = 1 - w @ (h * (1 - h)) / (w @ (pi * (1 - pi)))
        if f <= 0:
            return None
        observed, n = np.clip(promised + (observed - promised) / f, 0, 1), n * f
        sure *= f
    independent = n
    if cluster is not None:
        r, clusters = w * (h - pi), totals.sum() ** 2 / (totals @ totals)
        squares = (np.bincount(cluster[rows], r) ** 2).sum()
        effect = max(1, squares / (r @ r)) if r @ r > 1e-20 else 1
        scatter = r @ r - (r.sum() / w.sum()) ** 2 * (w @ w)
        lumps = max(1, (squares - r.sum() ** 2 / clusters) / scatter) if scatter > 1e-9 else 1
        spread, hidden = observed * (1 - observed), np.inf
        if spread > 0:
            short = max(1, promised * (1 - promised) / spread)
            hidden = (lumps - 1) * (short * (1 + 3 / clusters**0.5) - 1)
            hidden += (short - 1) * max(n / clusters - 1, 0) / (n * spread + 1)
        extra = min(hidden / n, max(1 / clusters - effect / n, 0))
        n, sure = n / effect, 1 / (effect / sure + extra)
    if size := options.get("calibration_size"):
        n, sure, independent = (1 / (1 / x + 1 / (size + 2)) for x in (n, sure, independent))

    k = observed * n
    lowest = stats.beta.ppf(0.025, k, n - k + 1) if k > 1e-12 else 0
    highest = stats.beta.ppf(0.975, k + 1, n - k) if n - k > 1e-12 else 1
    text = str(options.get("tolerance", "1.25x"))
    odds, gap = (float(text[:-1]), 0) if text.endswith("x") else (1, float(text))
    few, many = options["sided"] != "over", options["sided"] != "under"
    few, many = (many, few) if claim.lower_tail else (few, many)
    under, over = edges(promised, odds, max(gap, np.average(rounding, weights=w)))

    def p_on(size, under=under, over=over):
        k = observed * size
        if few and observed < under - 1e-12:
            return min(1, 2 * stats.beta.sf(under, k + 1, size - k))
        if many and observed > over + 1e-12:
            return min(1, 2 * stats.beta.cdf(over, k, size - k + 1))
        return 1

    p = {"sure": p_on(sure), "naive": p_on(n), "independent": p_on(independent)}
    p["exact"] = p_on(sure, *edges(promised, 1, np.average(rounding, weights=w)))
    at_ends = np.average(rounding * np.isin(low, (0, 1)), weights=w)
    under, over = edges(promised, odds, max(gap, at_ends))
    points = max(0.1, 0.025 * size_of_slice / w.sum()) if claim.role == "half" else 0
    gross = edges(promised, max(2, odds**2), max(2 * gap, 2 * at_ends, points))
    outside = (few and highest < under) or (many and lowest > over)
    cleared = (not few or lowest >= gross[0]) and (not many or highest <= gross[1])
    figures = {"promised": promised, "observed": observed, "effective_rows": n}
    return figures | {
        "low": lowest,
        "high": highest,
        "p": p,
        "headline": claim.role == "headline",
        "gross": (few and observed < gross[0]) or (many and observed > gross[1]),
        "blocks": (outside and claim.role != "aside")
        or (claim.role in ("headline", "half") and not cleared),
    }


def adjusted(family, share):
    """For each slice, its claims' adjusted p-values, from pairs (p, whether it is the headline)."""
    within = []
    for pairs in family:
        p, leads = map(np.array, zip(*pairs, strict=True))
        both = (1 + leads.any()) * np.where(leads, p, multipletests(p, method="fdr_bh")[1])
        within.append(np.minimum(both, 1) if len(p) > 1 else p)
    least = np.array([own.min() for own in within])
    factors = np.maximum(multipletests(least, method="holm")[1] / np.maximum(least, 1e-300), 1)
    return [
        np.minimum(own * factor / share, 1) for own, factor in zip(within, factors, strict=True)
    ]


def audit(kind, frame, options, slices, factor=1):
    """The verdict, and the status and checks of all rows and of each of these slices.

    `factor` is what the correction for other models multiplies the p-values by.
    """
    options = {"sided": "under" if kind == "set" else "two", "alpha": 0.05} | options
    claims = claims_of(kind, frame, options)
    w = frame[options["weight"]].to_numpy() if "weight" in options else 1
    cluster = frame[options["cluster"]].to_numpy() if "cluster" in options else None
    families = [[np.ones(len(frame), bool)], slices] if slices else [[np.ones(len(frame), bool)]]
    results, unproved = [], False
    checked = [
        [list(filter(None, (check(c, rows, w, cluster, options) for c in claims))) for rows in own]
        for own in families
    ]
    tests = sum(len(checks) for found in checked for checks in found)
    for family, found in zip(families, checked, strict=True):
        few = [cluster is not None and len(set(cluster[rows])) < 10 for rows in family]
        sure, naive = (
            adjusted(
                [
                    [(each["p"][how], each["headline"]) for each in checks]
                    for checks, how in zip(found, hows, strict=True)
                ],
                1 / len(families) / factor,
            )
            for hows in (["sure"] * len(few), ["independent" if own else "naive" for own in few])
        )
        for checks, scarce, p, naive_p in zip(found, few, sure, naive, strict=True):
            for each, own in zip(checks, p, strict=True):
                each["p_adjusted"] = own
            would_fail = naive_p.min() <= options["alpha"]
            open_ = scarce or would_fail or any(each["blocks"] for each in checks)
            results.append(
                (
                    "fail" if p.min() <= options["alpha"] else "inconclusive" if open_ else "pass",
                    checks,
                )
            )
            unproved |= would_fail or any(
                min(each["p"]["exact"] * 2 * tests, each["p"]["sure"] * len(family))
                <= options["alpha"]
                for each in checks
                if each["headline"] and each["gross"]
            )
    statuses = [status for status, _ in results]
    return "fail" if "fail" in statuses else "inconclusive" if unproved else statuses[0], results
