import errno

import pytest

from recurra import InputError
from recurra.files import atomic_write, check_readable, check_writable


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as file:
        file.write(b"half")
        file.flush()
        assert path.read_text() == "old"
        raise OSError(errno.ENOSPC, "full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_write_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


def test_bad_paths_are_explained(tmp_path):
    (tmp_path / "sales.csv").touch()
    with pytest.raises(InputError, match="Did you mean 'sales.csv'"):
        check_readable(tmp_path / "sale.csv")
    with pytest.raises(InputError, match="is a folder"):
        check_readable(tmp_path)
    with pytest.raises(InputError, match="no folder"):
        check_writable(tmp_path / "absent" / "out.csv")
