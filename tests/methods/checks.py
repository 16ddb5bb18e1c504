"""scikit-learn's estimator checks, with a reason for each expected failure.

Use as `test_checks = sklearn_checks(Estimator(), expected=MINUS_ONE_IS_UNLABELLED)`.
"""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

MINUS_ONE_IS_UNLABELLED = {
    "check_classifiers_classes": "The check uses -1 as a class; here it marks an unlabelled row.",
}


def sklearn_checks(*estimators, expected=None):
    """Make a test that runs every check. `expected` maps the checks that must fail to reasons."""
    expected = expected or {}
    cases = parametrize_with_checks(list(estimators))
    # The estimators take NumPy arrays; the checks for other array libraries would only be skipped.
    chosen = [case for case in cases.args[1] if not _name(case[1]).startswith("check_array_api")]

    @pytest.mark.parametrize(("estimator", "check"), chosen, **cases.kwargs)
    def test(estimator, check):
        if _name(check) in expected:
            with pytest.raises((AssertionError, ValueError)):
                check(estimator)
        else:
            check(estimator)

    return test


def _name(check):
    return check.func.__name__
