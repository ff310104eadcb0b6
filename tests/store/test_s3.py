"""Against a real S3 server, SeaweedFS, which listens on loopback and insists on its dummy keys."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dcf
from dcf import progress
from dcf.cli import cli
from dcf.cli.submitting import submit

KEY, SECRET = "dummy-key-4f1c", "dummy-secret-9b7e"
SERVERS = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed")
    folder = tmp_path_factory.mktemp("s3")
    names = [f"{server}.port{kind}" for server in SERVERS for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",  # no election to wait for
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    with pytest.MonkeyPatch.context() as patch, open(folder / "log", "w") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1",  # a second volume makes a new server wait 15 s
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 60
            while not accepts(ports["s3.port"]):
                alive = server.poll() is None and time.monotonic() < deadline
                assert alive, (folder / "log").read_text()
                time.sleep(0.1)
            files = s3fs.S3FileSystem(use_listings_cache=False)
            files.mkdir("tests")
            yield files
        finally:
            server.kill()
            server.wait()
            for name in SERVERS:  # no flag moves these
                port = ports[f"{name}.port.grpc"]
                Path(f"/tmp/seaweedfs-{name}-grpc-{port}.sock").unlink(missing_ok=True)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def root(s3):
    return f"s3://tests/{uuid.uuid4().hex}"


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def factors(model):
    return model.user_factors.compute()


def test_two_nights(s3, root, frame, world, tmp_path):
    """The second night brings new users and items, and runs as a job on worker processes."""
    is_new = (frame.user % 10 == 0) | (frame.item % 10 == 0)
    frame[~is_new].to_csv(f"{root}/days/1.csv", index=False)
    frame[is_new].to_parquet(f"{root}/days/2.parquet", filesystem=s3)
    world.trust(2000).to_pandas().to_csv(tmp_path / "trust.csv", index=False)
    ratings, model, trust = (f"{root}/{name}.zarr" for name in ("ratings", "model", "trust"))
    run("ingest", tmp_path / "trust.csv", "--graph", "trust", "-o", trust)
    train = ["train", ratings, "-o", model, "--user-graph", f"trust:{trust}"]

    run("ingest", f"{root}/days/1.csv", "-o", ratings)
    first = json.loads(run(*train, "--model", "mf", "--rank", 4, "--json"))
    dcf.load(model).save(tmp_path / "yesterday")
    run("ingest", f"{root}/days/2.parquet", "-o", ratings, "--append")
    status = submit(*train, warm_start=model, overwrite=True, workers=2).wait()
    assert status["state"] == "done", status

    second = status["result"]
    assert second["ratings"] == len(frame)
    assert second["items"] > first["items"]
    assert second["settings"] == first["settings"]
    expected = dcf.MF().fit(
        frame, user_graph=f"trust:{tmp_path}/trust.csv", warm_start=tmp_path / "yesterday"
    )
    assert np.array_equal(factors(dcf.load(model)), factors(expected))

    run("predict", model, f"{root}/days/2.parquet", "-o", f"{root}/out.csv")
    predicted = pd.read_csv(f"{root}/out.csv").prediction
    assert np.allclose(predicted, expected.predict(frame[is_new]).prediction)

    assert "done" in run("status", root)
    objects = s3.cat(s3.find(root))
    assert not [name for name in objects if "scratch" in name or "checkpoint" in name]
    assert not [n for n, data in objects.items() if KEY.encode() in data or SECRET.encode() in data]


def test_resuming_with_all_work_on_s3(root, frame, block_size, out_of_core):
    def stop(step):
        if step["stage"] == "train" and step["done"] == 3:
            raise InterruptedError

    block_size(6000)
    model = dcf.MF(rank=4, l2=5, max_iter=4, tol=0)
    unbroken = factors(model.fit(frame))
    ratings = dcf.Ratings.read(frame).save(f"{root}/ratings")
    out_of_core(table_bytes=1 << 20)
    with dcf.runtime(work_dir=f"{root}/work"):
        with pytest.raises(InterruptedError), progress.listening(stop):
            model.fit(ratings, checkpoint=f"{root}/checkpoint", checkpoint_every=0)
        steps = []
        with progress.listening(steps.append):
            model.fit(ratings, checkpoint=f"{root}/checkpoint", resume=True)
    assert [step["done"] for step in steps] == [3, 4]
    assert np.array_equal(factors(model), unbroken)


def test_a_deleted_chunk_is_an_error(s3, root, frame):
    dcf.Ratings.read(frame).save(root)
    s3.rm(s3.glob(f"{root}/*/by_row/0/values/c*"))
    with pytest.raises(dcf.StoreError, match="damaged, deleted"):
        dcf.Ratings.read(root).to_frame()


def test_wrong_keys_are_reported_and_not_shown(root, command, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    message = command("info", root, fails=True)
    assert root in message
    assert "wrong-secret" not in message


def test_a_missing_bucket_is_named(s3, frame):
    with pytest.raises(dcf.StoreError, match="s3://absent/ratings"):
        dcf.Ratings.read("s3://absent/ratings.zarr")
