import gzip
import zipfile

import pytest

from recurra import InputError
from recurra.data.decoding import decode, read_text

WESTERN = "date,café,température\r\n2024-01-01,très chaud,21\r\n2024-01-02,déjà l'été,23\r\n"
CHINESE = "日期,评论\n2024-01-01,味道很好，送餐也很快\n2024-01-02,等了两个小时，饭都凉了\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(WESTERN, e) for e in ("utf-8", "utf-8-sig", "utf-16", "cp1252")]
    + [(CHINESE, e) for e in ("utf-8", "gb18030")]
    + [
        (text, "utf-8")
        for text in (
            "",
            "date;Umsatz €\n2020-01-01;84.44\n",
            "a",
            "ab",
            "é",
            "好",
            "😀😀 §§§ ¯\\_(ツ)_/¯ ™©®\n",
            "!!?? $$ ~~ ^^ é\n",
        )
    ],
)
def test_encodings_are_found_and_named(text, encoding):
    notes = []
    assert decode(text.encode(encoding), notes=notes) == text
    assert bool(notes) == (not encoding.startswith("utf-8"))


def test_a_named_encoding_is_used_or_refused():
    assert decode("łódź".encode("cp1250"), "cp1250") == "łódź"
    with pytest.raises(InputError, match="not utf-8"):
        decode(b"caf\xe9", "utf-8")
    with pytest.raises(InputError, match="no text encoding"):
        decode(b"a", "klingon")


def test_compressed_files(tmp_path):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress(WESTERN.encode()))
    assert read_text(path) == WESTERN
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="Cannot read"):
        read_text(path)


def test_a_member_of_a_zip_file_is_named_like_a_file_in_a_folder(tmp_path):
    path = tmp_path / "both.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.txt", "one")
    assert read_text(path) == "one"
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.txt", "two")
    assert read_text(path / "b.txt") == "two"
    with pytest.raises(InputError, match="It holds a.txt, b.txt"):
        read_text(path)
