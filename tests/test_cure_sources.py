"""Where a cure's packages come from, and where undo gets the old ones: constraints, indexes that refuse, own files."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from environments import uv
from faults import run
from misfit import FIX, IMPORT, RENAMED, WORKS, World, said
from wheels import wheel


@pytest.fixture
def world(tmp_path, start):
    return World(tmp_path, start)


def test_pips_constraints_hold_for_a_cure(world):
    for version in ("1.5", "1.9"):
        world.publish("helper", version, WORKS)
    (world.folder / "limits.txt").write_text("helper!=1.9")
    assert "Would apply: helper 2.0 → 1.5" in said(world.broken_kernel(PIP_CONSTRAINT=world.folder / "limits.txt"), FIX)


@pytest.mark.parametrize(("status", "words"), [(401, "index refused the request"), (503, "with a server error")])
def test_an_index_that_does_not_serve_is_named(world, status, words):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/simple"
        world.settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": address, "NO_PROXY": "127.0.0.1"}
        answer = said(world.broken_kernel(UV_HTTP_RETRIES=0), FIX)
        server.shutdown()
    assert words in answer


def test_a_file_that_cannot_be_written_ends_the_search_with_a_message(world):
    kernel = world.broken_kernel()
    run(kernel, "%tfcheck\nimport tempfile\ntempfile.tempdir = '/dev/full/folder'")
    assert "was changed. A test process could not be prepared: " in said(kernel, f"{FIX} --install")
    world.assert_untouched()


def test_a_package_that_came_from_the_users_own_file_is_put_back_from_there(world):
    wheel(world.folder / "mine", "helper", "2.0", {"helper/__init__.py": f"{RENAMED}  # mine"})
    world.install("tensorflow-extra", next((world.folder / "mine").iterdir()))
    kernel = world.kernel()
    assert kernel.run(IMPORT).error
    assert "helper 2.0 did not come from your package index" in said(kernel, FIX)
    run(kernel, f"{FIX} --install")
    assert "Put back: helper 1.0 → 2.0" in world.command("undo", "--install").stdout
    assert (world.site / "helper" / "__init__.py").read_text().endswith("# mine")


def test_undo_does_not_bring_back_a_package_that_the_user_has_removed_since(world):
    run(world.broken_kernel(), f"{FIX} --install")
    uv("pip", "uninstall", "--python", world.python, "helper")
    assert "helper has been changed since" in world.command("undo", "--install").stdout
    assert world.installed() == ["tensorflow_extra-1.0"]
