"""`bench.sample` replaces only a file that it wrote itself."""

from pathlib import Path

import pytest
from helpers import command, refusal


@pytest.mark.parametrize("arguments", [["--out", "grid.png"], ["--count", 4, "--out", "images.npz"]])
def test_its_own_file_is_replaced_and_an_edited_one_is_kept(arguments, finished, capsys):
    folder, file = finished / "runs/acgan/seed-0", Path(arguments[-1])
    assert command("sample", folder, *arguments) == 0
    first = file.read_bytes()
    assert command("sample", folder, *arguments, "--seed", 7) == 0 and file.read_bytes() != first
    file.write_bytes(b"the user's")
    assert "choose another name" in refusal(capsys, command("sample", folder, *arguments))
    assert file.read_bytes() == b"the user's"
