"""Deposits that query a PostgreSQL server."""

import itertools
from urllib.parse import quote

import pytest
from actors import write_querier
from postgres import PASSWORD, running_postgres
from serving import Server
from test_fit import answers, known
from test_flywheel import NO_MODEL, as_lines
from test_queries import SALES, teach

SHOP = """
CREATE TABLE orders (code text, city text, day date, total numeric(8, 2), paid bool, "Net qty" int);
INSERT INTO orders VALUES ('A-1', 'Oslo', '2024-03-01', 10, true, 1),
  ('A-2', 'Oslo', '2024-04-01', 30.5, false, 2), ('A-3', 'New York', '2024-05-01', 50, true, 3),
  ('A-4', 'L''Aquila', '2024-06-01', 70, NULL, 4);
CREATE SCHEMA hr;
CREATE TABLE hr."Staff" (name varchar(20), age int);
INSERT INTO hr."Staff" VALUES ('Ann', 31), ('Björn', 45);
CREATE SEQUENCE tickets;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
"""
NAMES = (f"shop{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def shop(postgres, kvgraft):
    name = next(NAMES)
    postgres.run("postgres", f"CREATE DATABASE {name}")
    postgres.run(name, SHOP)
    kvgraft.env |= {"PGPASSWORD": PASSWORD, "PGPASSFILE": "/nonexistent"}
    return name


def test_a_query_takes_other_values_and_follows_the_server(kvgraft, postgres, shop):
    tasks = [
        SALES,
        {
            "question": "Which orders after 2024-04-15 are above 40?",
            "sql": 'SELECT code, day, total, paid, "Net qty" FROM orders '
            "WHERE day > DATE '2024-04-15' AND total::float > 40 ORDER BY 1;",
        },
        {
            "id": "age",
            "question": "How old is {who} in {years} years?",
            "arguments": {"who": "Ann", "years": 2},
            "sql": 'SELECT age + :years, $$:who$$ FROM hr."Staff" s WHERE s.name = :who',
        },
    ]
    results = teach(kvgraft, postgres.url(shop), *tasks)
    assert [result["answer"] for result in results[::2]] == ["40.5", "33, :who"]
    (dated,) = known(kvgraft, "Which orders after May 2, 2024 are above 45?")
    assert dated["columns"] == ["code", "day", "total", "paid", "Net qty"]
    assert dated["rows"] == [["A-4", "2024-06-01", 70, None, 4]]
    assert answers(
        kvgraft,
        "What were the sales in l'aquila?",
        "How old is bjorn in 5 years?",
        "What were the sales in Atlantis?",
    ) == ["70", "50, :who", None]
    assert kvgraft("call", "sales", "city=New York", "--csv").stdout == "sum\n50\n"
    postgres.run(shop, "INSERT INTO orders (city, total) VALUES ('Oslo', 1), ('Rye', 2)")
    assert answers(kvgraft, SALES["question"], "What were the sales in Rye?") == ["41.5", "2"]


def test_even_a_superuser_only_reads_and_is_limited(kvgraft, postgres, shop, tmp_path):
    causes = {
        "DELETE FROM orders": "one SELECT",
        "SELECT 1 FROM orders; COMMIT; DROP TABLE orders": "one SELECT",
        "SELECT * INTO stolen FROM orders": "one SELECT",
        "WITH gone AS (DELETE FROM orders RETURNING 1) SELECT * FROM gone": "one SELECT",
        "SELECT * FROM orders FOR UPDATE": "one SELECT",
        "SELECT set_config('transaction_read_only', 'off', false) FROM orders": "set_config",
        "SELECT nextval('tickets') FROM orders": "nextval",
        'SELECT "wipe" /**/ () FROM orders': "wipe",
        'SELECT U&"w\\0069pe"() FROM orders': "escapes",
        "SELECT (pg_backend_pid()).PG_TERMINATE_BACKEND FROM orders": "pg_terminate_backend",
        "SELECT pg_read_file('PG_VERSION') FROM orders": "pg_read_file",
        "SELECT query_to_xml('SELECT 1', true, true, '') FROM orders": "query_to_xml",
        "SELECT generate_series(1, 1e7) FROM orders": "more than 10000 rows",
        "SELECT repeat(code, 20000000) FROM orders": "16 MiB",
        "SELECT pg_sleep(600) FROM orders": "timeout",
        "SELECT nothing FROM orders": 'column "nothing" does not exist',
        "SELECT 1": "reads no table",
    }
    tasks = ({"question": "Why?", "sql": sql} for sql in causes)
    for cause, result in zip(
        causes.values(), teach(kvgraft, postgres.url(shop), *tasks), strict=True
    ):
        assert result["status"] == "rejected" and cause in result["reason"]
    assert postgres.run(shop, "SELECT count(*), to_regclass('stolen') FROM orders") == "4|"


@pytest.mark.parametrize("form", ["before the host", "as a parameter"])
def test_the_password_is_never_kept_or_shown(kvgraft, postgres, shop, tmp_path, form):
    secret = quote(PASSWORD, safe="")
    url = (
        postgres.url(shop, secret) if "host" in form else f"{postgres.url(shop)}?password={secret}"
    )
    del kvgraft.env["PGPASSWORD"]
    kvgraft.env |= NO_MODEL | {"KVGRAFT_LOG": "debug"}
    ran = kvgraft("learn", "-", "--attach", url, "--confirmed", stdin=as_lines(SALES))
    assert "deposited" in ran.stdout and "PGPASSWORD" in ran.stderr
    for question in SALES["question"], "What were the sales in New York?":
        (refused,) = known(kvgraft, question)
        assert refused["answer"] is None and "PGPASSWORD" in refused["text"]

    (tmp_path / "pgpass").write_text(f"*:*:*:boss:{PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    kvgraft.env["PGPASSFILE"] = str(tmp_path / "pgpass")
    assert answers(kvgraft, SALES["question"]) == ["40.5"]
    kvgraft("export", tmp_path / "bundle.tar")
    files = [
        tmp_path / "bundle.tar",
        *(path for path in kvgraft.store.rglob("*") if path.is_file()),
    ]
    assert not any(b"s3cret" in path.read_bytes() for path in files)
    assert "s3cret" not in ran.stdout + ran.stderr + kvgraft("show", "sales").stdout
    assert b"127.0.0.1" not in files[0].read_bytes()

    kvgraft.env["KVGRAFT_STORE"] = str(tmp_path / "elsewhere")
    kvgraft("import", "--trust", tmp_path / "bundle.tar")
    assert "not attached" in known(kvgraft, SALES["question"])[0]["text"]
    assert kvgraft.json("learn", "--attach", postgres.url(shop))["attached"] == 1
    assert answers(kvgraft, "What were the sales in New York?") == ["50"]


def test_a_bad_url_is_not_repeated(kvgraft, postgres, shop):
    for url in (
        postgres.url(shop, "s3cret/w@rd"),
        postgres.url(shop, "x@s3cret"),
        postgres.url(shop, "s3cret%zz"),
        postgres.url(shop, "s3cret"),
        postgres.url(shop, "s3cret").replace("postgresql", "mysql"),
    ):
        assert "s3cret" not in kvgraft("learn", "--attach", url, status=2).stderr


def test_a_guess_runs_on_the_server_but_not_for_any_client(kvgraft, postgres, shop, tmp_path):
    teach(kvgraft, postgres.url(shop), SALES)
    model = write_querier(tmp_path / "querier.gguf", "SELECT max(total)::int FROM orders")
    question = "What were the largest sales in Oslo?"
    with Server(kvgraft.store, "-m", model, "-c", 2048, env={"PGPASSWORD": PASSWORD}) as server:
        assert server.post("/v1/ask", question=SALES["question"])["rows"] == [[40.5]]
        assert server.post("/v1/ask", question=question)["rows"] is None
    with Server(kvgraft.store, "--allow-code") as server:
        server.post("/v1/learn", status=400, tasks=[SALES], attach=postgres.url(shop))
    assert kvgraft.json("ask", question, "-m", model, "-c", 2048)["rows"] == [[70]]
    assert "It gives:\n70" in kvgraft.json("confirm", question)["effect"]
