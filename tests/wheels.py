"""Small real wheels, and an index on loopback that serves them."""

import contextlib
import json
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from environments import site_packages
from faults import link


def distribution(name, version, files, requires=(), installer=None):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {**files, f"{info}/METADATA": "\n".join(headers) + "\n"}
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files.update({f"{info}/INSTALLER": installer} if installer else {})
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    return {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}


def wheel(index, name, version, files=None, requires=()):
    index.mkdir(exist_ok=True)
    with zipfile.ZipFile(index / f"{name.replace('-', '_')}-{version}-py3-none-any.whl", "w") as archive:
        for path, data in distribution(name, version, files or {}, requires).items():
            archive.writestr(path, data)


def linked_pip(python):
    link(site_packages(python) / "pip", os.path.dirname(pytest.importorskip("pip").__file__))


@contextlib.contextmanager
def serving(folder, dates):
    """Gives the index's address, and a list of the paths that are asked for. `dates` has one for each file's name."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            asked.append(f"{self.command} {self.path}")
            _, kind, name, *_ = self.path.split("/")
            if kind == "files":
                return "application/zip", (folder / name).read_bytes()
            files = [
                {
                    "filename": path.name,
                    "url": f"/files/{path.name}",
                    "hashes": {},
                    "size": path.stat().st_size,
                    "upload-time": f"{dates[path.name.partition('-py3')[0]]}T00:00:00Z",
                }
                for path in sorted(folder.glob(f"{name.replace('-', '_')}-*.whl"))
            ]
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()

        def do_HEAD(self):
            kind, self.body = self.answer()
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/simple", asked
        finally:
            server.shutdown()
