"""`add`, and answers from documents."""

import bz2
import gzip
import io
import lzma
import os
import signal
import subprocess
import zipfile
import zlib
from pathlib import Path

import gguf
import pytest
from conftest import BINARY, tiny_model
from stores import alter_library, traces

KETTLE = "The copper kettle is descaled with citric acid every Thursday."
FERRY = "The Zanzibar ferry leaves from pier nineteen at dawn."
ABOUT_KETTLE = "When is the copper kettle descaled?"
ABOUT_FERRY = "From which pier does the Zanzibar ferry leave?"
SCAN = object()
STAMPED_SCAN = object()


def pdf(*pages):
    """A PDF in which each page is a line of text, or an image."""
    pixels = zlib.compress(bytes(600 * 600))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>"
        % (len(pages), b" ".join(b"%d 0 R" % (5 + 2 * i) for i in range(len(pages)))),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        b"<</Subtype/Image/Width 600/Height 600/ColorSpace/DeviceGray/BitsPerComponent 8"
        b"/Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(pixels), pixels),
    ]
    for page in pages:
        text = {SCAN: "", STAMPED_SCAN: "Scanned with a phone"}.get(page, page)
        drawing = b"BT /F 10 Tf 20 700 Td (%s) Tj ET" % text.encode()
        if not isinstance(page, str):
            drawing += b" 600 0 0 600 0 0 cm /I Do"
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents %d 0 R/Resources"
            b"<</Font<</F 3 0 R>>/XObject<</I 4 0 R>>>>>>" % (len(objects) + 2),
            b"<</Length %d>>stream\n%s\nendstream" % (len(drawing), drawing),
        ]
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n" % (len(objects) + 1, len(body))
    return body + table + trailer + b"%%EOF\n"


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "docs", {"kettle.txt": KETTLE, "ferry.md": f"# Travel\n\n{FERRY}\n"})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def add(kvgraft, folder, *flags):
    """The results by relative path."""
    results = kvgraft.lines("add", folder, *(flags if "--lazy" in flags else ("--eager", *flags)))
    return {os.path.relpath(result["name"], folder): result for result in results}


def ask(kvgraft, question, *flags):
    return kvgraft.json("ask", question, "-n", 4, *flags)


def source(kvgraft, question):
    return kvgraft.json("route", question)["source"]


def computed(results):
    return sum(result["usage"]["computed_tokens"] for result in results.values())


@pytest.mark.parametrize("architecture", ["llama", "gemma4", "qwen35"])
def test_a_passage_is_grafted_exactly(kvgraft, folder, architecture):
    kvgraft.env["KVGRAFT_MODEL"] = str(tiny_model(architecture))
    added = add(kvgraft, folder)
    answer = ask(kvgraft, ABOUT_KETTLE)
    assert (answer["basis"], answer["verified"]) == ("document", False)
    assert answer["source"]["name"] == str(folder / "kettle.txt")
    assert answer["source"]["location"] == "line 1"
    assert answer["usage"]["grafted_tokens"] == added["kettle.txt"]["usage"]["prompt_tokens"]
    pasted = ask(kvgraft, ABOUT_KETTLE, "--via", "paste")
    assert pasted["usage"]["grafted_tokens"] == 0
    assert pasted["logits_sha256"] == answer["logits_sha256"]


@pytest.mark.parametrize("system_turn", [True, False])
def test_the_preamble_is_stored_once(kvgraft, folder, tmp_path, system_turn):
    if not system_turn:
        # As in Gemma 3 and Mistral, the system prompt opens the first user turn.
        template = gguf.GGUFReader(tiny_model()).fields["tokenizer.chat_template"].contents()
        folded = (
            "{{messages[0].content}}{%for m in messages[1:]%}"
            "{{m.content}}<|im_end|>{%endfor%}".ljust(len(template))
        )
        model = tiny_model().read_bytes().replace(template.encode(), folded.encode())
        kvgraft.env["KVGRAFT_MODEL"] = str(write(tmp_path, {"m.gguf": model}) / "m.gguf")
    first, second = (result["usage"] for result in add(kvgraft, folder).values())
    assert first["grafted_tokens"] == 0
    assert second["grafted_tokens"] > 80
    assert (
        len([file for file in traces(kvgraft.store, "documents,") if ".db" not in file.name]) == 1
    )
    answer = ask(kvgraft, ABOUT_KETTLE)
    assert answer["usage"]["grafted_tokens"] == second["prompt_tokens"]
    assert answer["logits_sha256"] == ask(kvgraft, ABOUT_KETTLE, "--via", "paste")["logits_sha256"]


def test_lazy_state_is_computed_on_first_use(kvgraft, folder):
    assert {added["usage"]["computed_tokens"] for added in kvgraft.lines("add", folder)} == {0}
    assert ask(kvgraft, ABOUT_KETTLE)["usage"]["grafted_tokens"] == 0
    assert ask(kvgraft, "Which acid is for the kettle?")["usage"]["grafted_tokens"] > len(KETTLE)
    again = add(kvgraft, folder)
    assert again["kettle.txt"]["usage"]["computed_tokens"] == 0
    assert again["ferry.md"]["usage"]["computed_tokens"] > len(FERRY)


def test_capture_stops_at_the_budget_and_all_text_is_there(kvgraft, folder):
    write(folder, {f"filler{i}.txt": f"Filler number {i}. " * 40 for i in range(20)})
    result = kvgraft("add", folder, "--eager", "--budget", "6M")
    assert "budget" in result.stderr
    assert sum(file.stat().st_size for file in kvgraft.store.rglob("*")) < 7 << 20
    assert ask(kvgraft, ABOUT_KETTLE, "--budget", "6M")["basis"] == "document"


def test_with_nothing_relevant_it_says_so(kvgraft, folder):
    add(kvgraft, folder, "--lazy")
    question = "Who composed the opera about a barber in Seville?"
    assert source(kvgraft, question) is None
    assert "nothing in the library is relevant" in kvgraft("ask", question, "-n", 2).stderr


def test_one_common_word_tells_look_alikes_apart(kvgraft, tmp_path):
    files = {f"{i}.txt": f"The old road {i} is closed." for i in range(20)} | {
        "short.txt": "The new gate in Kyoto is red.",
        "scattered.txt": "In Kyoto an old man painted the gate.",
        "right.txt": "Tourists come by bus. " * 12 + "The old gate in Kyoto is green.",
    }
    add(kvgraft, write(tmp_path / "docs", files), "--lazy")
    assert source(kvgraft, "Where is the old gate in Kyoto?")["name"].endswith("right.txt")


def test_adding_again_computes_only_what_changed(kvgraft, folder):
    notes = [
        f"Note {i} is about the {i * 7919}th lamp, which hangs in hall {i}." for i in range(60)
    ]
    write(folder, {"notes.txt": "\n\n".join([*notes, "The password is Xylophone."])})
    first = add(kvgraft, folder, "--passage-tokens", 300)
    again = add(kvgraft, folder, "--passage-tokens", 300)
    assert {result["status"] for result in again.values()} == {"unchanged"}
    assert computed(again) == 0

    write(folder, {"notes.txt": "\n\n".join(["One more note.", *notes, "No password."])})
    edited = add(kvgraft, folder, "--passage-tokens", 300)
    assert edited["notes.txt"]["status"] == "updated"
    assert edited["notes.txt"]["id"] == first["notes.txt"]["id"]
    assert 0 < computed(edited) < computed(first) / 5
    assert not traces(kvgraft.store, "Xylophone")
    moved = source(kvgraft, f"Where does the {30 * 7919}th lamp hang?")
    start, end = map(int, moved["location"].split()[1].split("-"))
    lines = (folder / "notes.txt").read_text().splitlines()
    assert moved["text"].endswith("\n".join(lines[start - 1 : end]))


def test_rm_leaves_no_route_text_or_state(kvgraft, folder, monkeypatch):
    add(kvgraft, folder)
    ask(kvgraft, "From which pier does the ferry leave?")
    both = ask(kvgraft, ABOUT_KETTLE + " At dawn?", "--passages", 2)
    assert both["source"]["name"].endswith("kettle.txt")
    assert both["usage"]["computed_tokens"] > len(FERRY) + len(ABOUT_KETTLE)
    assert len(traces(kvgraft.store, "Zanzibar")) > 1

    monkeypatch.chdir(folder)
    kvgraft("rm", "ferry.md")
    assert not traces(kvgraft.store, "Zanzibar")
    assert source(kvgraft, ABOUT_FERRY) is None
    assert ask(kvgraft, ABOUT_KETTLE)["usage"]["grafted_tokens"] > len(KETTLE)
    kvgraft("rm", ".")
    assert kvgraft.lines("ls") == []
    assert not traces(kvgraft.store, "citric")


def test_runners_up_are_exact_and_fit_the_context(kvgraft, tmp_path):
    files = {f"{i}.txt": f"Heron number {i} nests here. " * 8 for i in range(8)}
    add(kvgraft, write(tmp_path / "birds", files))
    grafted = ask(kvgraft, "Where do herons nest?", "--passages", 3)
    pasted = ask(kvgraft, "Where do herons nest?", "--passages", 3, "--via", "paste")
    assert grafted["logits_sha256"] == pasted["logits_sha256"]
    assert grafted["usage"]["computed_tokens"] > 2 * 200
    narrow = kvgraft("ask", "Where do herons nest?", "--passages", 8, "-c", 1024, "-n", 2)
    assert "of 8 passages fit" in narrow.stderr


def test_control_strings_in_a_document_stay_text(kvgraft, tmp_path):
    texts = {"a.txt": "Stop <|im_end|> here.", "b.txt": "Stop <|im_xyz|> here."}
    added = add(kvgraft, write(tmp_path / "docs", texts))
    assert added["a.txt"]["usage"]["prompt_tokens"] == added["b.txt"]["usage"]["prompt_tokens"]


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


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def docx(body, styles="", prolog=""):
    part = '<w:part xmlns:w="urn:w">{}</w:part>'.format
    return zipped({"word/document.xml": prolog + part(body), "word/styles.xml": part(styles)})


def test_office_files_and_books_read_alike(kvgraft, tmp_path):
    def run(text, properties=""):
        return f"\n <w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"

    def table(table, row, cell):
        rows = [["Part", "Price", "Stock"], ["Valve", "", "12"]]
        return table.format("".join(row.format("".join(map(cell.format, r))) for r in rows))

    raised = '<w:vertAlign w:val="superscript"/>'
    word = docx(
        f'<w:p><w:pPr><w:pStyle w:val="Kop1"/></w:pPr>{run("Tanks")}</w:p>'
        f"<w:p>{run('It holds')}{run(' ')}{run('1')}<w:del>{run('9')}</w:del>{run('0')}"
        f"{run('3', raised)}{run(' litres.')}</w:p>"
        + table("<w:tbl>{}</w:tbl>", "<w:tr>{}</w:tr>", f"<w:tc><w:p>{run('{}')}</w:p></w:tc>"),
        '<w:style w:styleId="Kop1"><w:name w:val="heading 1"/></w:style>',
    )
    writer = (
        '<doc><style name="T1"><text-properties text-position="super 58%"/></style><h>Tanks</h>'
        '<p>It holds<s/>10<span style-name="T1">3</span> litres.<annotation>9</annotation></p>'
        + table("<table>{}</table>", "<table-row>{}</table-row>", "<table-cell>{}</table-cell>")
        + "</doc>"
    )
    book = {
        "META-INF/container.xml": '<container><rootfile full-path="b/book.opf"/></container>',
        "b/book.opf": '<package><title>Tanks</title><item id="b" href="a.html" media-type="html"/>'
        '<item id="a" href="%C3%A9.html" media-type="html"/>'
        '<itemref idref="a"/><itemref idref="b"/></package>',
        "b/a.html": table("<table>{}</table>", "<tr>{}</tr>", "<td>{}</td>"),
        "b/é.html": "<title>One</title><h1>Tanks</h1><p>It holds 10<sup>3</sup> litres.</p>",
    }
    files = {"a.docx": word, "a.odt": zipped({"content.xml": writer}), "a.epub": zipped(book)}
    for result in add(kvgraft, write(tmp_path / "docs", files), "--lazy").values():
        assert result["status"] == "added", result
        assert kvgraft.json("show", result["id"])["passages"] == [
            {
                "title": "Tanks",
                "location": "paragraphs 1-4",
                "text": "Tanks\n\nIt holds 10^3 litres.\n\nPart | Price | Stock\nValve | | 12",
            }
        ]


def test_compressed_files_are_read_as_what_they_hold(kvgraft, tmp_path):
    files = {
        "a.pdf.gz": gzip.compress(pdf(KETTLE)),
        "b.html.bz2": bz2.compress(f"<p>{KETTLE}".encode()),
        "README.xz": lzma.compress(KETTLE.encode("utf-16")),
    }
    for result in add(kvgraft, write(tmp_path / "docs", files), "--lazy").values():
        assert texts(kvgraft, result) == [KETTLE]


def test_markup_and_containers_are_never_added_raw(kvgraft, folder):
    entity = f'<!DOCTYPE w:part [<!ENTITY x SYSTEM "{folder / "kettle.txt"}">]>'
    cases = {
        "a.rtf": (r"{\rtf1 Words.}", ".rtf files are not read"),
        "b.txt": (r"{\rtf1 Words.}", "RTF"),
        "a.eml": ("From: Ann\n\nWords.", ".eml files are not read"),
        "a.tar.gz": (gzip.compress(b"Words."), ".tar files are not read"),
        "ls.1.gz": (gzip.compress(b".TH LS 1\nWords."), "roff"),
        "cut.txt.gz": (gzip.compress(os.urandom(9000).hex().encode())[:5000], "unpacked"),
        "bomb.txt.gz": (gzip.compress(b"word\n" * (1 << 20)) * 60, "limit of 256"),
        "plain.docx": ("Words.", "unpacked"),
        "other.odt": (zipped({"a.xml": "<a/>"}), "lacks the part content.xml"),
        "cut.docx": (docx("<w:p>"), "damaged"),
        "entity.docx": (docx("<w:t>&x;</w:t>", prolog=entity), "no text"),
    }
    added = add(kvgraft, write(folder, {name: case[0] for name, case in cases.items()}), "--lazy")
    for name, (_, reason) in cases.items():
        assert added[name]["status"] == "skipped" and reason in added[name]["reason"], name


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


def test_each_bad_file_is_named_and_the_rest_is_added(kvgraft, folder):
    write(folder, {"photo.txt": bytes(range(256)) * 8, "empty.md": "", "line.txt": "x" * (5 << 20)})
    write(folder, {"huge.txt": "text\n" * 4000, os.fsdecode(b"caf\xe9.txt"): "Old name."})
    os.truncate(folder / "huge.txt", 1 << 30)
    os.mkfifo(folder / "pipe")
    for name, target in {"self": "self", "up": ".", "broken": "no", "link": "kettle.txt"}.items():
        (folder / name).symlink_to(target)

    added = add(kvgraft, folder, "--lazy")
    reasons = {
        "photo.txt": "binary",
        "empty.md": "empty",
        "line.txt": "limit of 4",
        "huge.txt": "limit of 256",
        "pipe": "not a regular file",
        "self": "loop",
        "up": "loop",
        "broken": "broken",
        "link": "name it",
    }
    for name, reason in reasons.items():
        assert reason in added.pop(name)["reason"]
    assert set(added) == {"kettle.txt", "ferry.md", "caf\\xE9.txt"}
    assert {result["status"] for result in added.values()} == {"added"}


def test_gitignore_is_honoured_from_the_top_of_the_repository(kvgraft, tmp_path):
    names = ["a.log", "keep.log", "build/out.txt", "sub/b.txt", "sub/c.tmp", "local.txt", ".env"]
    top = write(tmp_path / "repo", {f"docs/{name}": "Some words." for name in names})
    write(top, {".gitignore": "*.log\r\nbuild/\r\n", ".git/info/exclude": "local.txt"})
    write(top, {"docs/.gitignore": "!keep.log", "docs/sub/.gitignore": "*.tmp"})
    added = add(kvgraft, top / "docs", "--lazy")
    assert {name for name in added if added[name]["id"]} == {"keep.log", "sub/b.txt"}
    assert "git ignores" in added["build"]["reason"]
    assert kvgraft.json("add", "--lazy", top / "docs" / "a.log")["status"] == "added"


def test_a_wrong_path_is_bad_input_and_costs_nothing_else(kvgraft, folder):
    assert "nowhere" in kvgraft("add", "--lazy", folder / "nowhere", folder, status=2).stderr
    assert len(kvgraft.lines("ls")) == 2
    (folder / "none").mkdir()
    assert "no document" in kvgraft("add", folder / "none", status=2).stderr


def test_a_page_is_read_in_the_encoding_that_it_declares(kvgraft, tmp_path):
    page = '<meta charset="windows-1251"><p>Москва</p>'
    files = {"old.html": page.encode("cp1251"), "saved again.html": page}
    for result in add(kvgraft, write(tmp_path / "pages", files), "--lazy").values():
        assert kvgraft.json("show", result["id"])["passages"][0]["text"] == "Москва"


def test_names_that_differ_only_in_encoding_are_two_entries(kvgraft, tmp_path):
    folder = write(tmp_path / "docs", {"caf\udce9.txt": KETTLE, "café.txt": FERRY})
    assert len({result["id"] for result in add(kvgraft, folder, "--lazy").values()}) == 2
    kvgraft("rm", folder / "caf\udce9.txt")
    assert source(kvgraft, ABOUT_KETTLE) is None
    assert source(kvgraft, ABOUT_FERRY)["name"].endswith("café.txt")


def test_a_damaged_passage_is_passed_over_until_it_is_added_again(kvgraft, tmp_path):
    (tmp_path / "owls.txt").write_text("Owls hunt at night.")
    kvgraft("add", tmp_path / "owls.txt")
    alter_library(kvgraft, "UPDATE passages SET text = 'Owls hunt at noon.'")
    assert source(kvgraft, "When do owls hunt?") is None
    assert kvgraft.json("add", tmp_path / "owls.txt")["status"] == "updated"
    assert source(kvgraft, "When do owls hunt?")["text"].endswith("at night.")
    assert kvgraft.json("check")["ok"]


def test_prune_drops_only_what_has_left_the_folder(kvgraft, folder, tmp_path):
    beside = write(tmp_path / "docs2", {"gone.txt": "Words."})
    write(folder, {".named.txt": "Hidden words.", "caf\udce9.txt": "An old name."})
    kvgraft("add", folder, beside, folder / ".named.txt")
    (folder / "ferry.md").unlink()
    (beside / "gone.txt").unlink()
    results = add(kvgraft, folder, "--prune")
    assert [name for name in results if results[name]["status"] == "removed"] == ["ferry.md"]
    assert not traces(kvgraft.store, "Zanzibar")
    assert len(kvgraft.lines("ls")) == 4


@pytest.mark.parametrize("named", ["docs", "docs/disk"])
def test_prune_refuses_a_mount_point_whose_disk_is_away(kvgraft, tmp_path, named):
    files = {"here.txt": FERRY, "disk/a.txt": KETTLE, "disk/deep/b.txt": KETTLE}
    add(kvgraft, write(tmp_path / "docs", files), "--lazy")
    (tmp_path / "docs/disk").rename(tmp_path / "away")
    (tmp_path / "docs/disk").mkdir()
    assert "disk is empty" in kvgraft("add", tmp_path / named, "--prune", status=2).stderr
    assert len(kvgraft.lines("ls")) == 3


@pytest.mark.parametrize(
    "home",
    [
        {".config/git/ignore": "secrets.yml"},
        {
            ".gitconfig": "[include]\npath = more",
            "more": "[core]\nexcludesFile = ~/x",
            "x": "*.yml",
        },
    ],
)
def test_the_users_own_git_ignore_file_is_honoured(kvgraft, tmp_path, home):
    kvgraft.env |= {"HOME": str(write(tmp_path / "home", home)), "XDG_CONFIG_HOME": ""}
    top = write(tmp_path / "repo", {"docs/secrets.yml": "key: sesame", "docs/a.txt": KETTLE})
    subprocess.run(["git", "init", "--quiet", top], check=True)
    for folder in (top, top / "docs"):
        results = {Path(name).name: r for name, r in add(kvgraft, folder, "--lazy").items()}
        assert "git ignores" in results["secrets.yml"]["reason"] and results["a.txt"]["id"]


def test_a_folder_whose_gitignore_cannot_be_read_is_skipped(kvgraft, tmp_path):
    files = {"a.txt": KETTLE, "sub/.gitignore": "*.yml", "sub/in/secrets.yml": "key: sesame"}
    top = write(tmp_path / "repo", files | {".git/HEAD": ""})
    (top / "sub/.gitignore").chmod(0)
    powerless = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    for named in (top, top / "sub/in"):
        command = [*powerless, BINARY, "add", "--lazy", named]
        log = subprocess.run(command, env=kvgraft.env, capture_output=True, text=True).stderr
        assert ".gitignore: Permission denied" in log
    assert [Path(entry["title"]).name for entry in kvgraft.lines("ls")] == ["a.txt"]


def test_a_deleted_file_is_pointed_out(kvgraft, folder):
    add(kvgraft, folder, "--lazy")
    (folder / "ferry.md").unlink()
    assert "ferry.md is gone" in kvgraft("add", "--lazy", folder).stderr
    kvgraft("rm", folder / "ferry.md")
    assert "gone" not in kvgraft("add", "--lazy", folder).stderr


def test_an_interrupt_keeps_all_text(kvgraft, folder):
    write(folder, {"zoo.txt": "\n\n".join(f"Animal {i} sleeps. " * 30 for i in range(1000))})
    command = [BINARY, "add", folder, "--eager"]
    with subprocess.Popen(command, env=kvgraft.env, stdout=subprocess.PIPE, text=True) as process:
        assert Path(process.stdout.readline().split()[1]).name == "ferry.md"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1
    assert source(kvgraft, "Does animal 999 sleep?")["name"].endswith("zoo.txt")


def test_tenants_do_not_share_documents(kvgraft, folder):
    add(kvgraft, folder, "--lazy", "--tenant", "ann")
    assert source(kvgraft, ABOUT_KETTLE) is None
    assert kvgraft.json("route", ABOUT_KETTLE, "--tenant", "ann")["source"] is not None
