"""Bundles to and from s3://, against a real server."""

import pytest

from harness.stores.lmdb import noise
from harness.stores.s3 import BUCKET, WEED, s3_server
from harness.workspaces import arrive, fill, tree, work

pytestmark = pytest.mark.skipif(not WEED, reason="SeaweedFS's `weed` is not installed")

URL = f"s3://{BUCKET}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture(autouse=True)
def credentials(server, perdure, elsewhere):
    perdure.env |= server
    elsewhere.env |= server


def test_a_session_moves_through_a_bucket_in_parts(perdure, elsewhere, model):
    fill(perdure.work, {"large": noise(18 << 20)})
    work(perdure, model, "echo hello > note")

    perdure("export", "job", "--move", "-o", f"{URL}/large.perdure")
    arrive(elsewhere, f"{URL}/large.perdure")

    assert tree(elsewhere.work) == tree(perdure.work)
    perdure.resume("Go on.", status=4)


def test_any_key_and_region_are_signed_as_the_server_expects(perdure, elsewhere, model):
    work(perdure, model)
    perdure.env["AWS_REGION"] = "eu-north-1"

    for number, key in enumerate(
        ["a/b/c", "a b+c", "ü/日本", "?x=1&y#z", "100%25", "~(it's)*,;:@$!"]
    ):
        perdure("export", "job", "-o", f"{URL}/{key}")
        assert elsewhere.json("import", f"{URL}/{key}", "--id", number)["status"] == "done"


def test_a_wrong_secret_is_refused_and_bars_nothing(perdure, elsewhere, model):
    work(perdure, model)
    perdure("export", "job", "-o", f"{URL}/guarded")
    perdure.env["AWS_SECRET_ACCESS_KEY"] = elsewhere.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"

    sent = perdure("export", "job", "--move", "-o", f"{URL}/guarded", status=2).err
    fetched = elsewhere("import", f"{URL}/guarded", status=2).err

    assert "SignatureDoesNotMatch" in sent
    assert "SignatureDoesNotMatch" in fetched
    assert "not-the-secret" not in sent + fetched
    assert (perdure.show()["status"], elsewhere.json("list")) == ("done", [])


def test_what_is_missing_is_named(perdure, model):
    work(perdure, model)

    assert "404 NoSuch" in perdure("import", f"{URL}/absent", status=2).err
    assert "s3://BUCKET/KEY" in perdure("export", "job", "-o", URL, status=2).err
    del perdure.env["AWS_ACCESS_KEY_ID"]
    assert "AWS_ACCESS_KEY_ID" in perdure("export", "job", "-o", f"{URL}/key", status=2).err
