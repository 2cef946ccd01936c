import numpy as np
import pandas as pd
import pytest
from snorkel.preprocess import preprocessor

from warm_snorkel import RuleError, SoftLabelingFunction
from warm_snorkel.rules import ParameterSet, trace_rules

DF = pd.DataFrame({"text": [f"note {at}" for at in range(200)]})


class Client:
    """Called as an object, like a library's model, so that the tracer cannot keep its results."""

    def __init__(self, fails=lambda call: False, error=TimeoutError):
        self.calls, self.fails, self.error = [], fails, error

    def __call__(self, text):
        self.calls.append(text)
        if self.fails(len(self.calls)):
            raise self.error("busy")
        return int(text.split()[1]) / 200


def assert_exact(score, pre=None):
    def body(x, high, low):
        value = score(x) if pre else score(x.text)
        return 1 if value > high else 0 if value < low else -1

    lf = SoftLabelingFunction("judged", body, pre=pre, params={"high": 0.75, "low": 0.25})
    (trace,) = trace_rules(ParameterSet([lf]), DF)
    shares = np.arange(200) / 200
    for high, low in [(0.75, 0.25), (0.0, 0.0), (1.0, 1.0)]:
        expected = np.select([shares > high, shares < low], [1, 0], -1)
        np.testing.assert_array_equal(trace.votes(np.array([high, low])), expected)


def test_a_helper_or_a_preprocessor_asks_its_model_about_once_for_each_row():
    client = Client()

    class Judge:
        def score(self, text):
            return client(text)

    @preprocessor()
    def ask(x):
        x.score = client(x.text)
        return x

    for score, pre in [(lambda text: client(text), None), (Judge().score, None), (lambda x: x.score, [ask])]:
        client.calls.clear()
        assert_exact(score, pre)
        assert 200 <= len(client.calls) <= 201


@pytest.mark.parametrize("error", [TimeoutError, RuntimeError])
@pytest.mark.parametrize("failing_call", range(401, 405))
def test_one_failure_is_tried_again_and_an_outage_is_shown(failing_call, error):
    assert_exact(Client(lambda call: call == failing_call, error))
    with pytest.raises(RuleError, match=f"raised {error.__name__} on row 100: busy") as raised:
        assert_exact(Client(lambda call: call >= failing_call, error))
    assert "bounds" not in str(raised.value)


class Limit:
    def set(self, most):
        self.most = most

    def passed_by(self, text):
        return len(text) > self.most


def test_a_parameter_that_reaches_a_helper_through_an_object_is_still_followed():
    limit = Limit()

    def passed_by(text):
        return len(text) > limit.most

    def by_method(x, t):
        limit.set(t)
        return int(limit.passed_by(x.text))

    def by_attribute(x, t):
        limit.most = t
        return int(passed_by(x.text))

    for body in (by_method, by_attribute):
        (trace,) = trace_rules(ParameterSet([SoftLabelingFunction("long", body, params={"t": 6.5})]), DF)
        assert trace.votes(np.array([7.5])).tolist() == [0] * 100 + [1] * 100
