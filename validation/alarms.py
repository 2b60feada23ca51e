"""What the audit's situations share: the bounds, and trials that run the real audit."""

import calib_cli
from validation.situation import Rate

ALPHA = 0.05
RARE = 0.01
"""The bound on false alarms where the default tolerance should leave next to none."""
NEARLY_ALWAYS = 0.99


def verdict_is(verdict, draw, **options):
    """`draw` takes a random generator and returns columns and the options that read them."""

    def trial(rng):
        columns, own = draw(rng)
        return calib_cli.audit(columns, **{"threads": 1, **own, **options}).verdict == verdict

    return trial


def false_alarms(name, draw, runs=300, at_most=RARE):
    """At the default tolerance, and at tolerance 0, where only alpha holds them back."""
    name = f"false alarm: {name}"
    return [
        Rate(name, verdict_is("fail", draw), runs, at_most=at_most, quick=2),
        Rate(
            f"{name}, tolerance 0",
            verdict_is("fail", draw, tolerance=0),
            runs,
            at_most=ALPHA,
            quick=2,
        ),
    ]


def power(name, draw, runs=200, at_least=NEARLY_ALWAYS, **options):
    return Rate(
        f"caught: {name}", verdict_is("fail", draw, **options), runs, at_least=at_least, quick=2
    )


def passes(name, draw, runs=200, at_least=1 - ALPHA):
    return Rate(f"passes: {name}", verdict_is("pass", draw), runs, at_least=at_least)
