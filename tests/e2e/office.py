"""Writes PDFs and office files."""

import io
import subprocess
import zipfile
import zlib

SCAN = object()
STAMPED_SCAN = object()
SCHEMAS = "http://schemas.openxmlformats.org"


def pdf(*pages):
    """Each page is a line of text, an image, or a list of (x, y, text)."""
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
        is_scanned = page in (SCAN, STAMPED_SCAN)
        text = "Scanned with a phone" * (page is STAMPED_SCAN) if is_scanned else page
        lines = [(20, 700, text)] if isinstance(text, str) else text
        drawing = " ".join(
            f"BT /F 10 Tf {x} {y} Td ({line}) Tj ET" for x, y, line in lines
        ).encode()
        drawing += b" 600 0 0 600 0 0 cm /I Do" * is_scanned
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


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def converted(markdown, kind):
    command = ["pandoc", "--standalone", "--quiet", f"--to={kind}", "--output=-"]
    return subprocess.check_output(command, input=markdown.encode())


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*content):
    return f"<w:p>{''.join(content)}</w:p>"


def docx(body, prolog="", **parts):
    def part(name, content):
        return f'<w:{name} xmlns:w="{SCHEMAS}/wordprocessingml/2006/main">{content}</w:{name}>'

    return zipped(
        {
            "_rels/.rels": f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">'
            f'<Relationship Id="a" Type="{SCHEMAS}/officeDocument/2006/relationships/'
            'officeDocument" Target="word/document.xml"/></Relationships>',
            "word/document.xml": prolog + part("document", f"<w:body>{body}</w:body>"),
        }
        | {f"word/{name}.xml": part("part", content) for name, content in parts.items()}
    )
