import pytest

from tests.model.clinic import METHODS, fitted, interview, patients


@pytest.fixture
def df():
    return patients()[0]


@pytest.fixture
def gold():
    return patients()[1]


@pytest.fixture
def model(df):
    return fitted(df)


@pytest.fixture
def taught(model, gold):
    return interview(model, gold)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param
