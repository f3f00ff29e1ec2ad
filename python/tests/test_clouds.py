"""GCS and Azure, and the warning about a service that only looks like S3."""

import uuid
import warnings

import pytest

import hyperslab
from harness import gcs, servers


def round_trip(url):
    array = hyperslab.create(url, 8, "i4", chunks=2, shards=8, fill_value=0)
    array[1] = 5
    array[6] = 7
    assert hyperslab.open(url)[:].tolist() == [0, 5, 0, 0, 0, 0, 7, 0]


def test_gcs():
    round_trip(f"gs://hyperslab/{uuid.uuid4().hex}")


def test_azure():
    with servers.azurite():
        round_trip("az://hyperslab/a")


class Careless(gcs.Handler):
    def authorize(self):
        pass


def test_a_service_that_ignores_conditions_is_warned_of_once():
    with gcs.running(Careless) as mock:
        url, endpoint = f"s3://{gcs.BUCKET}/a", mock.url
        hyperslab.create(url, 2, "u1", fill_value=0, endpoint=endpoint, single_writer=True)
        with pytest.raises(NotImplementedError, match="require_conditions"):
            hyperslab.open(url, endpoint=endpoint, require_conditions=True)[0] = 9
        with pytest.warns(RuntimeWarning, match="single_writer=True") as caught:
            hyperslab.open(url, endpoint=endpoint)[0] = 1
        assert [warning.filename for warning in caught] == [__file__]
        with warnings.catch_warnings(action="error"):
            hyperslab.open(url, endpoint=endpoint)[1] = 2
        assert hyperslab.open(url, endpoint=endpoint)[:].tolist() == [1, 2]
