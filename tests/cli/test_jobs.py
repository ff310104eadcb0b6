import json
import os
import signal
import time

import numpy as np
import psutil
import pytest

import dcf
from dcf.cli import job as job_module
from dcf.cli.job import Job
from dcf.cli.submitting import submit
from dcf.engine.cluster import local_cluster

SETTINGS = {"model": "mf", "rank": 4, "l2": 5, "tol": 0}
ENDLESS = {**SETTINGS, "max_iter": 10**9, "checkpoint_every": 0.2}


@pytest.fixture(autouse=True)
def ratings(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield dcf.Ratings.read(frame).save("ratings.zarr")
    for job in Job.find(tmp_path):  # of a test that failed
        job.cancel()


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def await_checkpoint(job):
    until(lambda: job.status()["progress"] and dcf.store.is_complete(f"{job.folder}/checkpoint"))


def same_as_threads(location, ratings):
    model = dcf.load(location)
    expected = model.resolved().fit(ratings)
    return np.array_equal(model.user_factors.compute(), expected.user_factors.compute())


def test_a_job_outlives_its_command_and_reports_its_result(command, ratings):
    arguments = ["ratings.zarr", "-o", "model", "--model", "mf", "--rank", 4, "--l2", 5]
    name = command("submit", "train", *arguments).strip()
    assert Job(name).wait()["state"] == "done"
    (status,) = json.loads(command("status", "--json"))
    assert status["result"]["ratings"] == len(ratings)
    assert status["progress"]["done"] == status["result"]["sweeps"]
    assert same_as_threads("model", ratings)


def test_wait_fails_with_the_job(command):
    message = command("submit", "train", "absent.csv", "-o", "model", "--wait", fails=True)
    assert "absent.csv" in message
    assert Job.at("model").status()["state"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status"], "a job is one of"),
        (["train", "ratings.zarr"], "--output"),
        (["train", "ratings.zarr", "-o", "model", "--rnak", "4"], "--rnak"),
        (["predict", "model", "pairs.csv"], "--output"),
        (["train", "ratings.zarr", "-o", "s3://key:secret@bucket/model"], "credentials"),
    ],
)
def test_a_bad_command_is_refused_at_once(arguments, message):
    with pytest.raises(dcf.InputError, match=message):
        submit(*arguments)
    assert os.listdir() == ["ratings.zarr"]


def test_a_killed_job_is_lost_and_a_cancelled_one_keeps_its_checkpoint(command):
    job = submit("train", "ratings.zarr", output="model", work_dir="work", **ENDLESS)
    await_checkpoint(job)
    with pytest.raises(dcf.InputError, match="a job is writing"):
        submit("train", "ratings.zarr", output="model", work_dir="work")
    os.kill(job.status()["pid"], signal.SIGKILL)
    assert job.wait()["state"] == "lost"

    submit("train", "ratings.zarr", output="model", work_dir="work", resume=True, **ENDLESS)
    assert Job.find("work") == [job]
    until(lambda: job.status()["progress"])
    mine = "train", "ratings.csv", "-o", "model", "--work-dir", "work"
    assert "a job is writing" in command(*mine, fails=True)
    printed = command("cancel", "model", "--work-dir", "work")
    assert "cancelled" in printed
    assert "resuming after sweep" in printed
    assert "checkpoint" in os.listdir(job.folder)
    assert not os.path.exists("model")


def test_a_silent_job_on_another_host_is_lost(tmp_path):
    def state(silent):
        report = {"run": "1", "state": "running", "host": "", "scheduler": None}
        (tmp_path / "job.json").write_text(json.dumps({**report, "updated": time.time() - silent}))
        return Job(str(tmp_path)).status()["state"]

    assert state(0) == "running"
    assert state(job_module.SILENT_SECONDS + 1) == "lost"


def test_two_jobs_share_a_cluster_a_store_and_a_work_directory(client, ratings):
    """Each worker has one thread, so two drivers that kept theirs would wait for ever."""
    how = {**SETTINGS, "max_iter": 30, "scheduler": client.scheduler.address, "work_dir": "work"}
    jobs = [submit("train", "ratings.zarr", output=f"{n}/model", seed=n, **how) for n in (1, 2)]
    assert [job.wait()["result"]["settings"]["seed"] for job in jobs] == [1, 2]
    assert same_as_threads("1/model", ratings)
    assert same_as_threads("2/model", ratings)
    assert [os.listdir(job.folder) for job in jobs] == [["job.json"]] * 2


def test_a_job_resumes_by_itself_when_its_worker_dies():
    with local_cluster(workers=1, threads=1) as client:
        address = client.scheduler.address
        job = submit("train", "ratings.zarr", output="model", scheduler=address, **ENDLESS)
        await_checkpoint(job)
        driver = psutil.Process(job.status()["pid"])
        driver.parent().kill()
        until(lambda: any("resuming after sweep" in line for line in job.status()["log"]))
        assert not driver.is_running() or driver.status() == psutil.STATUS_ZOMBIE
        last = job.cancel()
    assert (last["state"], last["attempt"]) == ("cancelled", 2)
