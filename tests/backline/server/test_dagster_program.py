from concurrent.futures import ThreadPoolExecutor, wait

from dagster._grpc import impl
from filelock import FileLock

from backline.server import dagster_program


def test_it_starts_once_dagsters_tables_are_made_under_the_lock(
    home, tmp_path, monkeypatch, capsys
):
    (tmp_path / "program.py").write_text(
        "import os, sys\nprint(sys.argv[1:], os.listdir(os.environ['DAGSTER_HOME'] + '/storage'))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.argv", ["dagster_program", "program", "run"])
    monkeypatch.setattr(impl, "SensorEvaluationContext", impl.SensorEvaluationContext)  # Put back.
    home.dagster.mkdir()

    with ThreadPoolExecutor() as threads, FileLock(home.dagster / "create.lock"):
        started = threads.submit(dagster_program.main)
        assert wait([started], 1).not_done and not (home.dagster / "storage").exists()

    started.result()
    printed = capsys.readouterr().out
    assert printed.startswith("['run']") and "event_log.db" in printed
