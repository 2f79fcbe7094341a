"""The prebuilt extension is built from today's sources, and gets installed."""

import hashlib
import json
import sys

import pytest
from environments import ROOT, uv


def test_the_committed_build_is_fresh():
    folder = ROOT / "labextension"
    sources = [folder / "package.json", folder / "tsconfig.json", *folder.glob("src/*"), *folder.glob("style/*")]
    hashes = {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()
        for path in sources
    }
    assert json.loads((folder / "prebuilt" / "sources.json").read_text()) == hashes, (
        "run `npm run build` in labextension/"
    )


@pytest.mark.parametrize("how", [[], ["--editable"]])
def test_an_install_puts_the_extension_where_jupyter_looks(tmp_path, how):
    uv("venv", "--python", sys.executable, tmp_path)
    uv("pip", "install", "--python", tmp_path, "--no-deps", "--refresh-package", "tfnbcheck", *how, ROOT)
    folder = tmp_path / "share" / "jupyter" / "labextensions" / "tfnbcheck"
    assert (folder / json.loads((folder / "package.json").read_text())["jupyterlab"]["_build"]["load"]).is_file()
