"""`submit`, `status` and `cancel`."""

import json
import time
from datetime import timedelta
from typing import Any

import click

from dcf.cli import options
from dcf.cli.printing import show, table, text
from dcf.errors import DcfError, InputError

work_dir = click.option("--work-dir", metavar="URL", help="The one that the job was given.")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("command")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.option("--wait", is_flag=True, help="Wait for the job, and fail if it does.")
@options.as_json
def submit(command: str, arguments: tuple[str, ...], wait: bool, as_json: bool) -> None:
    """Run a command as a job that outlives the terminal.

    For example: dcf submit train ratings.zarr -o model.zarr --rank 32

    With --scheduler the cluster runs it, and otherwise a process on this machine.
    """
    from dcf.cli import submitting

    job = submitting.submit(command, *arguments)
    if not wait:
        click.echo(json.dumps(job.status()) if as_json else job.folder)
        return
    last = job.wait()
    _show_job(last, as_json)
    if last["state"] != "done":
        raise DcfError(last.get("error", "the job was cancelled"))


@click.command()
@click.argument("place", metavar="[JOB|FOLDER]", default=".")
@work_dir
@options.as_json
def status(place: str, work_dir: str | None, as_json: bool) -> None:
    """Show a job's progress, result or error, or list the jobs in a folder.

    JOB is the job's output, or what `submit` printed. --json always prints a list.
    """
    from dcf.cli.job import Job

    jobs = Job.find(place, work_dir) or (Job.find(work_dir) if work_dir and place == "." else [])
    found = [job.status() for job in jobs]
    if not found and place != ".":
        raise InputError(f"found no job at {place}; name its output, and its --work-dir if any")
    if as_json:
        click.echo(json.dumps(found))
    elif len(found) == 1:
        _show_job(found[0], as_json)
    elif found:
        names = ["job", "state", "started", "time", "progress"]
        table([names, *([summary[name] for name in names] for summary in map(_summary, found))])
    else:
        click.echo("No jobs here. Name the folder of their outputs, or their --work-dir.")


@click.command()
@click.argument("place", metavar="JOB")
@work_dir
@options.as_json
def cancel(place: str, work_dir: str | None, as_json: bool) -> None:
    """Stop a job. Its checkpoint stays, for --resume."""
    from dcf.cli.job import Job

    _show_job(Job.at(place, work_dir).cancel(), as_json)


def _summary(status: dict[str, Any]) -> dict[str, str]:
    step = dict(status["progress"] or {})
    done = "{} {}/{}".format(*map(step.pop, ("stage", "done", "total"))) if step else ""
    return {
        **{name: status[name] for name in ("job", "state", "command", "host")},
        "started": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(status["started"])),
        "time": str(timedelta(seconds=round(status["updated"] - status["started"]))),
        "progress": ", ".join(filter(None, [done, text(step)])),
    }


def _show_job(status: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show(status, as_json)
        return
    restarts = status["attempt"] - 1 or None
    show({**_summary(status), "restarts": restarts, "error": status.get("error")}, as_json)
    if status["log"]:
        click.echo("\n".join(["", *status["log"]]))
    if result := status.get("result"):
        click.echo()
        show(result if isinstance(result, dict) else {"result": result}, as_json)


COMMANDS = [submit, status, cancel]
