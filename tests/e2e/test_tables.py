"""Tables as people save them: what the user is told, their copies, workbooks, and added tables.

tests/tables has the many ways to write a cell or a header.
"""

import os
import pty
import sqlite3
import subprocess
from contextlib import closing

import pytest
from actors import write_querier
from conftest import BINARY, ROOT
from serving import Server
from test_fit import answers, known
from test_flywheel import NO_MODEL
from test_queries import SALES, change, teach

WORKBOOKS = ROOT / "tests" / "fixtures" / "workbooks"
ORDERS = 'city,day,total\nOslo,13.01.2026,"$1,200.00"\nOslo,2.2.2026,$90\n=Rye,3.2.2026,-$5\n'
SUM = "SELECT sum(total) FROM orders"
TOTAL = "What is the total of all orders?"


@pytest.fixture
def orders(tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    return tmp_path / "orders.csv"


@pytest.fixture(scope="module")
def querier(tmp_path_factory):
    return ("-m", write_querier(tmp_path_factory.mktemp("querier") / "sum.gguf", SUM), "-c", 2048)


def table_files(kvgraft):
    return [path for path in kvgraft.store.glob("knowledge/*.tables/**/*") if path.is_file()]


def results_of(kvgraft, file, *queries):
    tasks = ({"question": f"Query {chr(65 + i)}?", "sql": sql} for i, sql in enumerate(queries))
    return [result.get("answer") or result["reason"] for result in teach(kvgraft, file, *tasks)]


def test_the_user_is_told_what_was_decided_and_what_is_left_out_later(kvgraft, orders):
    (learned,) = teach(kvgraft, orders, SALES)
    told = "day (dates, day first, as YYYY-MM-DD), total (numbers in $)."
    assert learned["notes"] == [f"The table orders has 3 rows: city (text), {told}"]
    assert told in kvgraft("learn", "--attach", orders).stderr
    assert known(kvgraft, SALES["question"])[0]["notes"] is None

    orders.write_text(ORDERS + "Oslo,4.2.2026,N/A\nTOTAL,,$1285\n")
    (result,) = known(kvgraft, SALES["question"])
    assert (result["answer"], result["verified"]) == ("1290", True)
    assert result["notes"] == [
        'Left out as a total: line 6 ("TOTAL").',
        'Read as null in total: line 5 ("N/A").',
    ]
    assert result["notes"][1] in kvgraft("ask", SALES["question"]).stderr

    for text, cause in (
        (ORDERS + "Oslo,4.2.2026,ask Ann\n", 'line 5 ("ask Ann")'),
        (ORDERS.replace("total", "gross"), "no such column: total"),
        (ORDERS + "Oslo,4.2.2026,1,200\n", "line 5 has 4 cells"),
    ):
        orders.write_text(text)
        (result,) = known(kvgraft, SALES["question"])
        assert (result["answer"], result["verified"]) == (None, False) and cause in result["text"]


def test_an_encoding_is_remembered(kvgraft, orders):
    orders.write_bytes("city,total\nШиш,5\n".encode("cp866"))
    task = {"question": "Where?", "sql": "SELECT city FROM orders"}
    teach(kvgraft, orders, task, flags=("--confirmed", "--encoding", "cp866"))
    kvgraft("gc")
    assert answers(kvgraft, "Where?") == ["Шиш"]


def test_a_database_that_cannot_be_read_says_why(kvgraft, tmp_path):
    shop = tmp_path / "shop.db"
    change(shop, "CREATE TABLE orders AS SELECT 'Oslo' city, 5 total UNION SELECT 'Rye', 7")
    teach(kvgraft, shop, SALES)
    sound = shop.read_bytes()

    def cause():
        return known(kvgraft, "What were the sales in Rye?")[0]["text"]

    with closing(sqlite3.connect(shop, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert "locked" in cause()
    change(shop, "ALTER TABLE orders RENAME city TO town")
    assert "no such column: city" in cause()
    shop.write_bytes(sound[:4096] + b"\xff" * 4096)
    assert "malformed" in cause()
    shop.write_bytes(b"")
    assert "it is empty" in cause()
    assert "it is empty" in kvgraft("call", "sales", "city=Rye", status=2).stderr


def test_a_copy_goes_with_its_last_reader_and_is_never_exported(kvgraft, orders, tmp_path):
    teach(kvgraft, orders, SALES, {"id": "all", "question": TOTAL, "sql": SUM})
    kept = table_files(kvgraft)
    assert any(b"=Rye" in path.read_bytes() for path in kept)
    assert all(path.stat().st_mode & 0o077 == 0 for path in [kept[0].parent, *kept])
    kvgraft("export", tmp_path / "bundle.tar", "--state", "all")
    assert b"=Rye" not in (tmp_path / "bundle.tar").read_bytes()
    kvgraft("rm", "sales")
    assert table_files(kvgraft) == kept
    kvgraft("gc")
    assert table_files(kvgraft) == [] and answers(kvgraft, TOTAL) == ["1285"]
    assert table_files(kvgraft) != []
    kvgraft("rm", "all")
    assert table_files(kvgraft) == []


def test_a_query_from_before_cells_had_types_is_not_verified_if_it_gives_another_result(
    kvgraft, orders
):
    by_text = "SELECT count(*) FROM orders WHERE substr(day, 1, 3) = '13.'"
    plain = {"question": "How many cities?", "sql": "SELECT count(DISTINCT city) FROM orders"}
    orders.write_text(ORDERS.replace("2026", "x"))
    teach(kvgraft, orders, {"question": "How many that day?", "sql": by_text}, plain)
    change(kvgraft.store / "knowledge" / "default.db", "UPDATE attachments SET knows_types = 0")
    orders.write_text(ORDERS + "Ely,4.2.2026,$1\n")
    changed, other = known(kvgraft, "How many that day?", plain["question"])
    assert (changed["answer"], changed["verified"]) == ("0", False)
    assert "now have types" in changed["caution"]
    assert (other["answer"], other["verified"]) == ("3", True)
    kvgraft("confirm", "How many that day?")
    assert known(kvgraft, "How many that day?")[0]["verified"]


def test_rows_are_a_table_at_a_terminal_and_csv_on_request(kvgraft, orders):
    sql = "SELECT city, sum(total) AS total FROM orders GROUP BY city"
    teach(kvgraft, orders, {"id": "each", "question": "By city?", "sql": sql})
    assert kvgraft("ask", "By city?").stdout == "=Rye, -5\nOslo, 1290\n"
    for command in ("ask", "By city?"), ("call", "each"):
        assert kvgraft(*command, "--csv").stdout == "city,total\n'=Rye,-5\nOslo,1290\n"
        ours, theirs = pty.openpty()
        subprocess.run([BINARY, *command], env=kvgraft.env, stdout=theirs, check=True)
        shown = os.read(ours, 1000).decode().splitlines()
        assert shown == ["city  total", "----  -----", "=Rye     -5", "Oslo   1290"]
        os.close(ours), os.close(theirs)
    declined = kvgraft("ask", "Who is king?", "--only-known", "--csv")
    assert declined.stdout == "" and "No deposit" in declined.stderr


def test_a_workbook_has_a_table_for_each_sheet(kvgraft):
    orders, halves, kinds, uncalculated, empty = results_of(
        kvgraft,
        WORKBOOKS / "shop.xlsx",
        'SELECT * FROM "Q1 orders"',
        'SELECT price / qty FROM "Q1 orders" WHERE paid',
        "SELECT * FROM kinds",
        "SELECT sum(n) FROM uncalculated",
        "SELECT * FROM Empty",
    )
    assert orders.splitlines() == [
        "North, 2026-01-12, 4, 10, 40, 1",
        "North, 2026-01-19, 2, 20, 40, 0",
        "South, 2026-01-30, 0, NULL, NULL, 0",
    ]
    assert halves == "2.5"
    assert kinds == "2026-01-12 14:05:00, 09:30:00, 00501, 0.07, 5000000000, 0.3, ab, a|b\n<c>"
    assert 'without their results: cell A2 ("=1+1")' in uncalculated
    assert "no such table" in empty
    notes = kvgraft.json("learn", "--attach", WORKBOOKS / "shop.xlsx")["notes"]
    assert 'Left out as a total: row 7 ("Total").' in notes
    assert 'Read as null in total: cell F6 ("#VALUE!").' in notes


def test_a_workbook_is_a_task_file_and_a_document(kvgraft):
    ran = kvgraft("learn", WORKBOOKS / "tasks.xlsx", "--confirmed", env=NO_MODEL, status=2)
    assert "cell C5 was saved without its result" in ran.stderr
    asked = "Which version is current?", "How many seats are there?", "When do we open?"
    assert answers(kvgraft, *asked) == ["3.10", "1250", "2026-03-01"]

    assert (
        'table "Q1 orders" has 3 rows' in kvgraft.json("add", WORKBOOKS / "shop.xlsx")["notes"][0]
    )
    shown = kvgraft.json("show", WORKBOOKS / "shop.xlsx")["passages"]
    text = "\n".join(passage["title"] + passage["text"] for passage in shown)
    assert "Q1 orders" in text and "| North | 2026-01-19 | 2 |" in text and "| 7% |" in text


def test_an_added_table_is_queried_and_the_guess_confirmed(kvgraft, orders, querier):
    orders.write_text(ORDERS + "TOTAL,,$9999\n")
    assert "not the sum of the rows above: line 5" in kvgraft("add", orders).stderr
    for question in TOTAL, "And what did we get from Oslo, roughly speaking?":
        guess = kvgraft.json("ask", question, *querier)
        assert (guess["rows"], guess["basis"], guess["source"]) == ([[1285]], "model", None)
        assert SUM in guess["text"] and not guess["verified"] and "line 5" in guess["notes"][0]
    assert kvgraft.json("ask", "Who is king in Spain?", *querier)["rows"] is None
    kvgraft("confirm", TOTAL)
    orders.write_text(ORDERS + "Ely,4.2.2026,$15\n")
    (result,) = known(kvgraft, TOTAL)
    assert (result["answer"], result["verified"]) == ("1300", True)


def test_a_table_of_prose_is_read_in_its_passages(kvgraft, tmp_path, querier):
    faq = tmp_path / "faq.csv"
    faq.write_text(
        "id,question,answer\n1,How do I reset the boiler?,Hold the red button for ten seconds.\n"
        "2,When are the roses cut back?,They are cut back in March before the first leaves.\n"
    )
    assert "notes" not in kvgraft.json("add", faq) and table_files(kvgraft) == []
    assert kvgraft.json("route", "How do I reset the boiler?")["source"]["name"] == str(faq)
    assert kvgraft.json("ask", "How do I reset the boiler?", *querier)["basis"] == "document"
    faq.write_text(
        "id,address\n1,120 Long Meadow Lane in Upper Rye\n2,7 High Street in Lower Ely\n"
    )
    assert "has 2 rows" in kvgraft.json("add", faq)["notes"][0]


def test_an_upload_is_queried_without_allow_code_and_is_no_file_of_the_servers(
    kvgraft, orders, querier
):
    def upload(text, **flags):
        query = {"name": str(orders), **flags}
        return server.call("POST", "/v1/add", params=query, content=text)

    with Server(kvgraft.store, *querier) as server:
        added = upload("city,total\nOslo,1\nRye,2\n")
        assert "has 2 rows" in added["notes"][0]
        guess = server.post("/v1/ask", question=TOTAL)
        assert guess["rows"] == [[3]]
        server.post("/v1/confirm", id=guess["id"])
        upload("city,total\nOslo,10\nRye,20\n", replace="true")
        result = server.post("/v1/ask", question=TOTAL)
        assert (result["rows"], result["verified"]) == ([[30]], True)
        server.call("DELETE", f"/v1/knowledge/{added['id']}")
        assert table_files(kvgraft) == []
        assert "no longer where it was" in server.post("/v1/ask", question=TOTAL)["text"]
