"""Deposits that read an attached file."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import confined
import pytest
from conftest import BINARY
from test_fit import MEANING, answers, known
from test_flywheel import NO_MODEL, as_lines, learn

ORDERS = [
    ("A-1", "Oslo", "2024-03-01", 10),
    ("A-2", "Oslo", "2024-04-01", 30),
    ("A-3", "New York", "2024-05-01", 50),
    ("A-4", "L'Aquila", "2024-06-01", 70),
]
FIELDS = ("code", "city", "day", "total")
SALES = {
    "id": "sales",
    "question": "What were the sales in Oslo?",
    "sql": "SELECT sum(total) FROM orders WHERE city = 'Oslo'",
}


def change(path, sql, rows=((),)):
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(sql, rows) if "?" in sql else database.execute(sql)


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop.sqlite"
    change(path, f"CREATE TABLE orders ({', '.join(FIELDS)})")
    change(path, "INSERT INTO orders VALUES (?, ?, ?, ?)", ORDERS)
    return path


def teach(kvgraft, file, *tasks, flags=("--confirmed",)):
    stdin = as_lines(*tasks)
    return kvgraft.lines("learn", "-", "--attach", file, *flags, stdin=stdin, env=NO_MODEL)


def test_a_query_takes_other_values_and_is_run_afresh(kvgraft, shop, yes_judge):
    teach(
        kvgraft,
        shop,
        SALES,
        {
            "question": "Which orders after 2024-04-15 are above 40?",
            "sql": "SELECT code, total FROM orders WHERE day > '2024-04-15' AND total > 40",
        },
        {"question": "Where did A-1 go?", "sql": "SELECT city FROM orders WHERE code = 'A-1'"},
    )
    own, other, reworded, dated = known(
        kvgraft,
        SALES["question"],
        "What were the sales in new york?",
        "Show me L'Aquila sales, please",
        "Which orders after March 15, 2024 are above 45?",
        env=yes_judge,
    )
    assert (own["rows"], own["basis"], own["checked_by"]) == ([[40]], "recalled", "person")
    assert (other["answer"], other["basis"], other["verified"]) == ("50", "rebound", False)
    assert (reworded["answer"], reworded["basis"]) == ("70", "adapted")
    assert dated["rows"] == [["A-3", 50], ["A-4", 70]]
    assert answers(
        kvgraft,
        "Where did A-3 go?",
        "What were the sales in Atlantis?",
        "What were the largest sales in Oslo?",
        "What were the sales in Oslo' OR '1'='1?",
    ) == ["New York", None, None, None]
    change(shop, "UPDATE orders SET total = total + 1")
    assert answers(kvgraft, SALES["question"]) == ["42"]


def test_a_value_may_be_far_in_meaning(kvgraft, tmp_path, yes_judge):
    table = tmp_path / "staff.csv"
    table.write_text("team_name,size\nVolcano Research,4\nPayroll,9\n")
    sql = "SELECT size FROM staff WHERE team_name = 'Volcano Research'"
    kvgraft.env |= MEANING | yes_judge
    teach(kvgraft, table, {"question": "What is the size of Volcano Research?", "sql": sql})
    assert answers(kvgraft, "Size of Payroll, please", "How big is the Payroll team?") == ["9", "9"]
    (unrelated,) = known(kvgraft, "Who is king in Spain?")
    assert (unrelated["answer"], unrelated["nearest"]) == (None, None)


def test_a_corrected_select_is_kept_as_a_query(kvgraft, shop):
    teach(kvgraft, shop, SALES)
    question = "What were the largest sales in Oslo?"
    kvgraft("ask", question, "-n", 2)
    kvgraft("confirm", question, "--answer", SALES["sql"].replace("sum", "max"))
    assert answers(kvgraft, question, question.replace("Oslo", "New York")) == ["30", "50"]


def test_an_answer_verifies_a_query_until_the_data_changes(kvgraft, shop):
    results = teach(kvgraft, shop, SALES, SALES | {"answer": 41}, SALES | {"answer": 40}, flags=())
    assert [result["status"] for result in results] == ["unverifiable", "rejected", "deposited"]
    assert known(kvgraft, SALES["question"])[0]["checked_by"] == "answer"
    change(shop, "DELETE FROM orders WHERE code = 'A-1'")
    (result,) = known(kvgraft, SALES["question"])
    assert (result["answer"], result["verified"]) == ("30", False)


def test_a_query_only_reads_and_is_limited(kvgraft, shop, tmp_path):
    before = shop.read_bytes()
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    causes = {
        "DELETE FROM orders": "one SELECT",
        "SELECT 1 FROM orders; DROP TABLE orders": "one SELECT",
        f"ATTACH '{tmp_path}/made' AS other": "one SELECT",
        f"VACUUM INTO '{tmp_path}/made'": "one SELECT",
        "SELECT nothing FROM": "syntax",
        endless: "more than 10000 rows",
    }
    results = teach(kvgraft, shop, *({"question": "Why?", "sql": sql} for sql in causes))
    for cause, result in zip(causes.values(), results, strict=True):
        assert result["status"] == "rejected" and cause in result["reason"]
    assert shop.read_bytes() == before and not (tmp_path / "made").exists()
    assert "--attach" in learn(kvgraft, SALES, "--confirmed")["reason"]


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_text_file_is_a_table_of_its_name(kvgraft, tmp_path, suffix):
    path = tmp_path / f"orders.{suffix}"
    lines = "".join(";".join(map(str, row)) + "\r\n" for row in [FIELDS, *ORDERS])
    records = json.dumps([dict(zip(FIELDS, row, strict=True)) for row in ORDERS])
    path.write_text(lines if suffix == "csv" else records, encoding="utf-8-sig")
    teach(kvgraft, path, SALES)
    assert known(kvgraft, "What were the sales in New York?")[0]["rows"] == [[50]]


@pytest.mark.parametrize(
    "text",
    [
        'Sales report\nExported,today\n\ncity,day,total\nOslo,1,"$1,200.50"\nOslo,2,$3\n',
        "sep=;\ncity;day;total\nOslo;1;1.200,50 €\nOslo;2;3,0 €\n",
        ",city,total\n0,Oslo,1200.5\n1,Oslo,3\n",
    ],
)
def test_a_table_reads_alike_as_spreadsheets_save_it(kvgraft, tmp_path, text):
    (tmp_path / "orders.csv").write_text(text)
    teach(kvgraft, tmp_path / "orders.csv", SALES)
    assert answers(kvgraft, SALES["question"]) == ["1203.5"]


def test_a_program_reads_the_attached_file_and_no_other(kvgraft, shop):
    shop.with_name("secret").write_text("hidden")
    program = (
        "import sqlite3\ncity = 'Oslo'\nrows = sqlite3.connect('shop.sqlite').execute("
        "'SELECT city FROM orders')\nprint(sum(row[0] == city for row in rows))"
    )
    task = {"question": "How many orders went to Oslo?", "answer": 2, "program": program}
    spy = task | {"program": f"open({str(shop.with_name('secret'))!r})\n{program}"}
    writer = task | {"program": f"open('shop.sqlite', 'w')\n{program}"}
    results = teach(kvgraft, shop, spy, writer, task, flags=())
    assert [result["status"] for result in results] == ["rejected", "rejected", "deposited"]
    assert answers(kvgraft, task["question"], "How many orders went to New York?") == ["2", "1"]


COUNT = {
    "question": "How many orders are there?",
    "program": "import sqlite3\n"
    "print(len(sqlite3.connect('shop.sqlite').execute('SELECT * FROM orders').fetchall()))",
}


def test_a_wal_database_is_read_open_or_closed_and_gets_no_files(kvgraft, shop, tmp_path):
    folder = tmp_path / "data #1?"
    folder.mkdir()
    shop = shop.rename(folder / shop.name)
    change(shop, "PRAGMA journal_mode = WAL")
    (tmp_path / shop.name).symlink_to(shop)
    asked = SALES["question"], COUNT["question"]
    for file in (tmp_path / shop.name, shop):
        teach(kvgraft, file, SALES, COUNT)
        assert answers(kvgraft, *asked) == ["40", "4"]
        assert list(folder.iterdir()) == [shop]

    # Without capabilities, not even root writes to a read-only folder.
    folder.chmod(0o555)
    for question, answer in zip(asked, ["40", "4"], strict=True):
        command = [sys.executable, confined.__file__, "container", BINARY, "ask", question]
        assert subprocess.check_output(command, env=kvgraft.env, text=True).strip() == answer
    folder.chmod(0o755)

    with closing(sqlite3.connect(shop, isolation_level=None)) as writer:
        writer.execute("DELETE FROM orders WHERE code = 'A-1'")
        assert answers(kvgraft, *asked) == ["30", "3"]


def test_an_imported_query_reads_nothing_until_its_file_is_attached(kvgraft, shop, tmp_path):
    teach(kvgraft, shop, SALES)
    kvgraft("export", tmp_path / "bundle.tar")
    assert str(tmp_path).encode() not in (tmp_path / "bundle.tar").read_bytes()
    kvgraft.env["KVGRAFT_STORE"] = str(tmp_path / "elsewhere")
    kvgraft("import", "--trust", tmp_path / "bundle.tar")
    for question in (SALES["question"], "What were the sales in New York?"):
        result = kvgraft.json("ask", question, env=NO_MODEL)
        assert result["answer"] is None and "shop.sqlite, which is not attached" in result["text"]
    kvgraft("learn", "--attach", shop)
    assert answers(kvgraft, SALES["question"]) == ["40"]
    shop.unlink()
    assert "no longer where it was" in known(kvgraft, SALES["question"])[0]["text"]


def test_a_query_that_the_model_writes_cites_no_deposit(kvgraft, shop):
    teach(kvgraft, shop, SALES)
    result = kvgraft.json("ask", "What were the largest sales in Oslo?", "-n", 4, "--explain")
    assert (result["basis"], result["source"], result["nearest"]["id"]) == ("model", None, "sales")
    assert "guessed a query" in " ".join(result["explanation"])
    assert result["answer"] is None and "failed" in result["text"]
