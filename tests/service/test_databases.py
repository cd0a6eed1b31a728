"""Databases as operators set them up: with a replica, behind a pooler, and shared with another program."""

import sqlite3
from contextlib import closing

import pytest

from app.config import Settings
from app.db import Database
from app.problems import Conflict
from tests.service.harness import at_once, iris_csv, problem, until
from tests.service.servers import HOST, PgBouncer, Postgres


@pytest.mark.slow
@pytest.mark.parametrize("hosts", ["@{}:{},{}:{}/records", "@/records?host={}:{}&host={}:{}"])
def test_after_a_failover_the_replicas_models_are_served(new_deployment, api, hosts):
    model = api.get("/models/iris/versions/1/file").raise_for_status().content

    def add(through, name):
        through.post(f"/models/{name}/import", files={"file": model}).raise_for_status()

    with closing(Postgres()) as primary, new_deployment("sqlite", database_url=primary.new_database("records")) as site:
        first = site.serve("--no-worker")
        add(first.api, "iris")
        first.stop()
        with closing(Postgres(copy_of=primary)) as replica:
            # The replica comes first, and must be passed over for as long as it is read-only.
            url = f"postgresql://tests:{primary.password}" + hosts.format(HOST, replica.port, HOST, primary.port)
            served = site.serve("--no-worker", database_url=url).api
            add(served, "iris")
            add(served, "iris")
            assert served.predict("iris").json()["version"] == 3

            replica.promote()
            primary.stop("immediate")
            until(lambda: served.get("/models").is_success)
            add(served, "new")

            assert [served.predict(name).json().get("version") for name in ("new", "iris")] == [1, 1]
            problem(served.predict("iris", version=3), 404)


@pytest.mark.slow
def test_everything_works_behind_pgbouncer_in_transaction_mode(new_deployment, postgres):
    direct = postgres.new_database("pooled")
    with closing(PgBouncer(postgres)) as pooler:
        url = direct.replace(f":{postgres.port}/", f":{pooler.port}/")
        with new_deployment("sqlite", database_url=url) as deployment:
            server = deployment.serve()
            server.api.upload("iris", iris_csv()).raise_for_status()
            jobs = at_once(*[lambda: server.api.train_quickly("iris")] * 8)

            assert sorted(job["version"] for job in jobs) == list(range(1, 9))
            assert server.api.predict("iris", version=8).json()["predictions"][0]["label"] == "setosa"
            assert "prepared statement" not in server.log


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE alembic_version (version_num TEXT); INSERT INTO alembic_version VALUES ('ae1027a6acf')",
        "CREATE TABLE alembic_version (version_num TEXT); INSERT INTO alembic_version VALUES ('0002')",
        "CREATE TABLE jobs (title TEXT)",
    ],
)
def test_another_programs_tables_are_named_and_left_alone(tmp_path, script):
    with closing(sqlite3.connect(tmp_path / "tallywood.db")) as theirs:
        theirs.executescript(script)
        before = list(theirs.iterdump())
        with pytest.raises(Conflict, match="another program's tables"):
            Database(Settings(data_dir=tmp_path, database_url=None)).migrate()
        assert list(theirs.iterdump()) == before


@pytest.mark.slow
def test_a_schema_of_its_own_lets_it_share_a_database(postgres):
    import psycopg

    url = postgres.new_database("shared")
    with psycopg.connect(url, autocommit=True) as theirs:
        theirs.execute("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num; CREATE SCHEMA tallywood")
        with pytest.raises(Conflict, match="another program's tables"):
            Database(Settings(database_url=url)).migrate()
        Database(Settings(database_url=f"{url}?options=-csearch_path%3Dtallywood")).migrate()

        assert theirs.execute("SELECT * FROM alembic_version").fetchall() == [("theirs",)]
        assert theirs.execute("SELECT count(*) FROM tallywood.jobs").fetchall() == [(0,)]
