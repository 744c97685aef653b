import pytest

import recurra


def test_read_labelled(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\nx,one,1\ny,two,\n")
    with pytest.warns(UserWarning, match="Left out 1 of the texts"):
        assert recurra.read_labelled(tmp_path / "a.csv", text="b", label=3) == (["one"], ["1"])


def test_read_tagged(tmp_path):
    (tmp_path / "a.txt").write_bytes("Ada N B-PER\r\nran V O\r\n\r\n".encode("utf-8-sig"))
    assert recurra.read_tagged(tmp_path / "a.txt", label=2) == ([["Ada", "ran"]], [["N", "V"]])
