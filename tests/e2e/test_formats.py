"""What `add` reads from each kind of file."""

import bz2
import gzip
import json
import lzma
import os

import pytest
from office import SCAN, STAMPED_SCAN, converted, docx, paragraph, pdf, run, zipped
from stores import alter_library
from test_documents import ABOUT_FERRY, ABOUT_KETTLE, FERRY, KETTLE, add, source, write


@pytest.fixture
def read(kvgraft, tmp_path):
    """Adds one file, and gives its text and what was said to be left out."""

    def read(name, content):
        result = kvgraft.json("add", write(tmp_path / "docs", {name: content}) / name)
        assert result["status"] == "added", result
        return "\n".join(texts(kvgraft, result)), result.get("reason")

    return read


@pytest.mark.parametrize("suffix", [".txt", ".html"])
def test_encodings_and_line_ends_read_alike(kvgraft, tmp_path, suffix):
    text = "Café\n\nCrème brûlée costs 5 €,\n“naturally”.\n"
    files = {
        f"{encoding}/{len(end)}{ord(end[0])}/menu{suffix}": text.replace("\n", end).encode(encoding)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")
        for end in ("\n", "\r\n", "\r")
    }
    added = add(kvgraft, write(tmp_path / "docs", files), "--lazy")
    shown = [kvgraft.json("show", result["id"])["passages"] for result in added.values()]
    assert len(shown) == 15
    assert all(passages == shown[0] for passages in shown)
    assert shown[0][0]["location"] == "lines 1-4"
    assert "Crème brûlée costs 5 €," in shown[0][0]["text"]


def texts(kvgraft, result):
    return [passage["text"] for passage in kvgraft.json("show", result["id"])["passages"]]


def test_the_encoding_is_reported_and_can_be_named(kvgraft, tmp_path):
    chinese, russian = "锅炉手册\n\n锅炉 复位 代码 是 4471。", "Паром уходит в девять."
    files = {"zh.txt": chinese.encode("gbk"), "ru.txt": russian.encode("cp866"), "en.txt": KETTLE}
    folder = write(tmp_path / "docs", files)
    added = add(kvgraft, folder, "--lazy")
    assert (added["zh.txt"]["encoding"], added["en.txt"]["encoding"]) == ("GB18030", "UTF-8")
    assert texts(kvgraft, added["zh.txt"]) == [chinese]

    named = kvgraft.json("add", "--lazy", folder / "ru.txt", "--encoding", "cp866")
    assert texts(kvgraft, named) == [russian]
    again = add(kvgraft, folder, "--lazy")["ru.txt"]
    assert (again["status"], again["encoding"]) == ("unchanged", "cp866")
    assert "no encoding 'elvish'" in kvgraft("add", folder, "--encoding", "elvish", status=2).stderr


def test_a_prompt_takes_an_encoding_too(kvgraft, tmp_path):
    tasks = "question\n" + "Да?\n"
    write(tmp_path, {"dos.csv": tasks.encode("cp866")})
    from_file = kvgraft.json("run", "-f", tmp_path / "dos.csv", "-n", 1, "--encoding", "cp866")
    assert from_file["logits_sha256"] == kvgraft.json("run", "-p", tasks, "-n", 1)["logits_sha256"]


def test_a_page_is_read_in_the_encoding_that_it_declares(kvgraft, tmp_path):
    page = '<meta charset="windows-1251"><p>Москва</p>'
    files = {"old.html": page.encode("cp1251"), "saved again.html": page}
    for result in add(kvgraft, write(tmp_path / "pages", files), "--lazy").values():
        assert kvgraft.json("show", result["id"])["passages"][0]["text"] == "Москва"


def test_compressed_files_are_read_as_what_they_hold(kvgraft, tmp_path):
    files = {
        "a.pdf.gz": gzip.compress(pdf(KETTLE)),
        "b.html.bz2": bz2.compress(f"<p>{KETTLE}".encode()),
        "README.xz": lzma.compress(KETTLE.encode("utf-16")),
    }
    for result in add(kvgraft, write(tmp_path / "docs", files), "--lazy").values():
        assert texts(kvgraft, result) == [KETTLE]


def test_a_pdf_cites_pages_and_names_those_it_could_not_read(kvgraft, tmp_path):
    files = {"mixed.pdf": pdf(KETTLE, SCAN, STAMPED_SCAN, FERRY, SCAN), "scan.pdf": pdf(SCAN, SCAN)}
    folder = write(tmp_path / "docs", files | {"cut.pdf": pdf(KETTLE)[:100]})
    added = add(kvgraft, folder, "--lazy")
    assert added["mixed.pdf"]["status"] == "added"
    assert "pages 2-3, 5" in added["mixed.pdf"]["reason"]
    assert source(kvgraft, ABOUT_FERRY)["location"] == "page 4"
    assert added["scan.pdf"]["status"] == "skipped"
    assert "pages 1-2: scanned" in added["scan.pdf"]["reason"]
    assert "not a valid PDF" in added["cut.pdf"]["reason"]
    assert "pages 2-3, 5" in kvgraft("add", "--lazy", folder).stderr


def test_one_stray_byte_costs_one_letter(read):
    words = "Die Größe der Brücke beträgt zwölf Meter.\n"
    text, reason = read("a.txt", words.encode() + b"Preis \xa3 4")
    assert text == words + "Preis \ufffd 4"
    assert "line 2" in reason and "--encoding" in reason


def test_a_japanese_table_is_no_binary_file(read):
    table = "商品,価格\nりんごジュース,120\nみかんのゼリー,80\nお茶とお菓子のセット,450"
    assert read("a.csv", table.encode("shift_jis"))[0] == table


@pytest.mark.parametrize("kind", ["docx", "odt", "epub", "rtf"])
def test_office_files_and_books_read_alike(read, kind):
    table = "| Part | Price | Stock |\n|-|-|-|\n| Valve | | 12 |"
    text, reason = read(f"a.{kind}", converted(f"# Tanks\n\nIt holds 10^3^ m€.\n\n{table}", kind))
    assert text.endswith("Tanks\n\nIt holds 10^3 m€.\n\nPart | Price | Stock\nValve | | 12")
    assert reason is None


def test_a_slide_is_cited_by_its_number_and_has_its_notes(kvgraft, read):
    slides = f"# Tea\n\nIt costs 1**2** euros.\n\n# Travel\n\nBy sea.\n\n::: notes\n{FERRY}\n:::"
    assert "It costs 12 euros." in read("a.pptx", converted(slides, "pptx"))[0]
    assert source(kvgraft, ABOUT_FERRY)["location"] == "slide 2"


def test_a_notebook_has_its_code_and_its_results(read):
    printed = {"output_type": "stream", "name": "stdout", "text": ["42\n"]}
    cells = [
        {"cell_type": "markdown", "source": ["# Sums"]},
        {"cell_type": "code", "source": ["print(6 * 7)"], "outputs": [printed]},
    ]
    cells = [cell | {"metadata": {}} for cell in cells]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    assert read("a.ipynb", json.dumps(notebook))[0] == "Sums\n\nprint(6 * 7)\n\n42"


def test_a_manual_page_is_read_without_its_markup(read):
    page = b".TH LS 1\n.SH OPTIONS\n.TP\n\\fB\\-a\\fR\nshow hidden files\n"
    assert read("ls.1.gz", gzip.compress(page))[0].split() == [
        "OPTIONS",
        "-a",
        "show",
        "hidden",
        "files",
    ]


def test_the_symbol_font_keeps_its_letters(read):
    symbol = '<w:r><w:sym w:font="Symbol" w:char="{}"/></w:r>'.format
    body = paragraph(run("50 "), symbol("F06D"), run("g at "), symbol("F02D"), run("20"))
    assert read("a.docx", docx(body))[0] == "50 μg at \u221220"
    rtf = r"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0 Arial;}{\f1 Symbol;}}\f0 \'c4\'e0 50 {\f1 m}g}"
    assert read("a.rtf", rtf)[0] == "Да 50 μg"


def test_a_formula_keeps_its_meaning(read):
    text, _ = read("a.docx", converted(r"Take $\sqrt{49}$ and $2\left(3+4\right)$.", "docx"))
    assert r"\sqrt{49}" in text and "2(3+4)" in text.replace(" ", "").replace(r"\left", "").replace(
        r"\right", ""
    )


def test_clauses_keep_their_numbers_across_other_text(read):
    def clause(level, text):
        number = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="1"/></w:numPr>'
        return paragraph(f"<w:pPr>{number}</w:pPr>", run(text))

    level = (
        '<w:lvl w:ilvl="{}"><w:start w:val="{}"/><w:numFmt w:val="{}"/>'
        '<w:lvlText w:val="{}"/></w:lvl>'
    ).format
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{level(0, 7, "decimal", "§ %1")}'
        f"{level(1, 1, 'lowerLetter', '%1(%2)')}</w:abstractNum>"
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    body = clause(0, "Rent") + clause(1, "Due") + paragraph(run("Aside")) + clause(0, "Notice")
    text, _ = read("a.docx", docx(body, numbering=numbering))
    assert text.split("\n\n") == ["§ 7 Rent", "7(a) Due", "Aside", "§ 8 Notice"]


def test_a_letterhead_is_read(read):
    parts = {"header1": paragraph(run("Harbour Ltd")), "footer1": paragraph(run("VAT 4471"))}
    text, _ = read("a.docx", docx(paragraph(run("Dear all")), **parts))
    assert set(text.split("\n\n")) == {"Dear all", "Harbour Ltd", "VAT 4471"}


def test_a_form_shows_its_choices(read):
    field = (
        '<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{}</w:ffData></w:fldChar></w:r>'
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    ).format
    box = '<w:checkBox><w:default w:val="0"/>{}</w:checkBox>'.format
    rooms = '<w:result w:val="1"/><w:listEntry w:val="Attic"/><w:listEntry w:val="Hall"/>'
    body = paragraph(field(box("<w:checked/>")), run(" Yes "), field(box("")), run(" No"))
    body += paragraph(run("Room: "), field(f"<w:ddList>{rooms}</w:ddList>"))
    assert read("a.docx", docx(body))[0] == "☒ Yes ☐ No\n\nRoom: Hall"


def test_what_is_left_out_is_named(read):
    body = paragraph(run("Seen"), run(" unseen", "<w:vanish/>"))
    body += f"<w:unknown>{run('Lost words')}</w:unknown>"
    text, reason = read("a.docx", docx(body, **{"charts/chart1": ""}))
    assert text == "Seen"
    assert "charts" in reason and '"Lost words"' in reason


def test_a_pdf_keeps_the_hyphens_of_numbers_and_the_rows_of_a_table(read):
    lines = ["Take a dose of 10-", "20 mg with some wa-", "ter each day."]
    page = [(20, 700 - 12 * i, line) for i, line in enumerate(lines)]
    rows = [("Part", "Price", "Stock"), ("Valve", "", "12"), ("Pump", "90", "3")]
    page += [
        (20 + 150 * x, 600 - 14 * y, cell)
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    ]
    assert read("a.pdf", pdf(page))[0] == (
        "Take a dose of 10-20 mg with some water each day.\n\n"
        "Part | Price | Stock\nValve | | 12\nPump | 90 | 3"
    )


def test_a_pdf_in_two_columns_is_read_down_each(read):
    columns = [
        [f"the {side} column goes on in line {i} and" for i in range(6)]
        for side in ("left", "right")
    ]
    page = [
        (20 + 300 * x, 700 - 12 * y, line)
        for x, column in enumerate(columns)
        for y, line in enumerate(column)
    ]
    assert read("a.pdf", pdf(page))[0].split() == " ".join(columns[0] + columns[1]).split()


def test_damaged_files_and_raw_markup_are_never_added(kvgraft, tmp_path):
    folder = write(tmp_path / "docs", {"kettle.txt": KETTLE})
    entity = f'<!DOCTYPE w:document [<!ENTITY x SYSTEM "{folder / "kettle.txt"}">]>'
    altered = gzip.compress(b"It costs 100 euros.", 0).replace(b"100", b"900")
    cases = {
        "a.eml": ("From: Ann\n\nWords.", ".eml files are not read"),
        "a.tar.gz": (gzip.compress(b"Words."), ".tar files are not read"),
        "cut.txt.gz": (gzip.compress(os.urandom(9000).hex().encode())[:5000], "damaged"),
        "altered.txt.gz": (altered, "damaged"),
        "bomb.txt.gz": (gzip.compress(b"word\n" * (1 << 20)) * 60, "limit of 256"),
        "plain.docx": ("Words.", "unpacked"),
        "other.odt": (zipped({"a.xml": "<a/>"}), "no odt file"),
        "cut.docx": (docx("<w:p>"), "damaged"),
        "entity.docx": (docx(paragraph(run("&x;")), prolog=entity), "damaged"),
        "cut.ipynb": ('{"cells": [', "no ipynb file"),
    }
    added = add(kvgraft, write(folder, {name: case[0] for name, case in cases.items()}), "--lazy")
    for name, (_, reason) in cases.items():
        assert added[name]["status"] == "skipped" and reason in added[name]["reason"], added[name]


def test_what_an_earlier_release_read_is_doubted_until_it_is_read_again(kvgraft, read, tmp_path):
    read("a.pdf", pdf(KETTLE))
    assert "caution" not in source(kvgraft, ABOUT_KETTLE)
    alter_library(kvgraft, "UPDATE documents SET encoding = ''")
    assert "earlier release" in source(kvgraft, ABOUT_KETTLE)["caution"]
    kvgraft("add", tmp_path / "docs")
    assert "caution" not in source(kvgraft, ABOUT_KETTLE)
