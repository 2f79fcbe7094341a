"""What one process finds out about files, the next gets for nothing, and never once it has stopped being true."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from environments import ROOT, clean_env, empty_library, need, need_linux, tensorflow
from wheels import distribution

from tfnbcheck.probes import traces

# The files here are all new, so the wait for them to settle is turned off. Children are counted as they start.
SCRIPT = """
import json, os, sys
from tfnbcheck.probes import cache, integrity, packages, queries
cache.SETTLING, started, spawn = 0, [], os.posix_spawnp
os.posix_spawnp = lambda *given, **named: started.append(given[1][-1]) or spawn(*given, **named)
def errors(path): return [step["error"] for step in queries.Query(os.environ, True, load=[path]).answer().steps if "error" in step]
{}
answer = {}
cache.save()
print(json.dumps([answer, started]))
"""
NEEDS_F = "int f(void); int g(void) { return f(); }"
HAS_F = "int f(void) { return 1; }"
LOADS, LOADS_AFRESH = ([""], 0), ([""], 1)


def ask(home, expression, before="", python=sys.executable, cwd=None, **variables):
    """Its value in a new process, and the last argument of each child that this started."""
    command = [python, "-c", SCRIPT.format(before, expression)]
    return json.loads(subprocess.check_output(command, env=clean_env(home, **variables), cwd=cwd or home))


def cache_file(home):
    (path,) = home.glob("xdg_state_home/**/probes.cache")
    return path


class Libraries:
    """`libone` needs a function of `libtwo`, which is in the last folder of the search path."""

    def __init__(self, home):
        self.home = home
        self.two = empty_library(home / "last" / "libtwo.so", source=HAS_F)
        self.one = empty_library(home / "own" / "libone.so", self.two, source=NEEDS_F)
        (home / "first").mkdir()
        (home / "other").mkdir()
        self.path = f"{home}/first:{home}/absent/lib::{home}/last"

    def load(self, **options):
        options = {"LD_LIBRARY_PATH": self.path, **options}
        errors, started = ask(self.home, f"errors({str(self.one)!r})", **options)
        return errors, len(started)


@pytest.fixture
def libraries(tmp_path):
    need_linux()
    libraries = Libraries(tmp_path)
    assert [libraries.load(), libraries.load()] == [LOADS_AFRESH, LOADS]
    return libraries


def spoil_unseen(path):
    """With its size, its inode and its time of modification as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"junk")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "the library is spoilt": lambda it: spoil_unseen(it.one),
    "what it needs is spoilt": lambda it: spoil_unseen(it.two),
    "what it needs is deleted": lambda it: it.two.unlink(),
    "a copy appears earlier": lambda it: empty_library(it.home / "first" / "libtwo.so"),
    "a folder appears earlier": lambda it: empty_library(it.home / "absent" / "lib" / "libtwo.so"),
    "a copy appears in the working folder": lambda it: empty_library(it.home / "libtwo.so"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_any_file_that_the_loader_would_meet_is_seen(libraries, change):
    CHANGES[change](libraries)
    (error,), _ = libraries.load()
    assert error


def test_another_search_path_or_working_folder_is_seen(libraries):
    other = empty_library(libraries.home / "other" / "libtwo.so").parent
    for options in ({"cwd": other}, {"LD_LIBRARY_PATH": other}, {"LD_PRELOAD": other / "libtwo.so"}):
        assert "undefined symbol: f" in libraries.load(**options)[0][0]
    assert libraries.load(SLURM_JOB_ID=7, JPY_SESSION_NAME="other.ipynb") == LOADS


def test_the_loaders_own_files_count(libraries):
    """Only root could change them."""
    _, *entries = cache_file(libraries.home).read_text().splitlines()
    assert {"/etc/ld.so.cache", "/etc/ld.so.preload"} <= {path for entry in entries for path in json.loads(entry)[2]}


def test_a_fault_is_not_kept_and_its_cure_is_seen_in_the_same_process(libraries):
    spare = libraries.two.rename(libraries.home / "spare")
    assert [libraries.load()[1], libraries.load()[1]] == [1, 1]
    cure = f"assert errors({str(libraries.one)!r})[0]; os.rename({str(spare)!r}, {str(libraries.two)!r})"
    assert libraries.load(before=cure) == ([""], 2)


def test_each_machine_that_shares_a_home_folder_has_its_own_answer(libraries):
    node = "read = cache.files.read\ncache.files.read = lambda path: 'node 2' if 'boot_id' in path else read(path)"
    assert [libraries.load(before=node), libraries.load(before=node), libraries.load()] == [LOADS_AFRESH, LOADS, LOADS]


def test_a_job_with_less_address_space_asks_again(libraries):
    assert libraries.load(before="import resource; resource.setrlimit(resource.RLIMIT_AS, (2**34, -1))") == LOADS_AFRESH


def test_another_release_or_an_edited_copy_asks_again(libraries):
    copy = shutil.copytree(ROOT / "tfnbcheck", libraries.home / "copy" / "tfnbcheck")
    assert [libraries.load(PYTHONPATH=copy.parent) for _ in range(2)] == [LOADS_AFRESH, LOADS]
    (copy / "probes" / "cuda_script.py").touch()
    assert libraries.load(PYTHONPATH=copy.parent) == LOADS_AFRESH
    (copy / "version.py").write_text('__version__ = "99"')
    assert libraries.load(PYTHONPATH=copy.parent) == LOADS_AFRESH


def test_a_damaged_cache_is_replaced(libraries):
    path = cache_file(libraries.home)
    whole = path.read_bytes()
    for damaged in (b"", b"\xff\0[" * 9999, whole[:-9], whole.replace(b'error\\": \\"', b'error\\": \\"bad')):
        path.write_bytes(damaged)
        assert libraries.load() == LOADS_AFRESH
    assert libraries.load() == LOADS


def test_a_cache_that_cannot_be_written_costs_only_time(libraries):
    assert [libraries.load(XDG_STATE_HOME=libraries.one) for _ in range(2)] == [LOADS_AFRESH] * 2


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a folder away")
def test_root_leaves_nothing_in_a_users_home_folder(libraries):
    home = libraries.home / "other"
    os.chown(home, 1000, 1000)
    assert libraries.load(XDG_STATE_HOME=home / "state") == LOADS_AFRESH
    assert list(home.iterdir()) == []


def test_writers_that_race_leave_a_cache_that_works(libraries):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda n: libraries.load(CUDA_VISIBLE_DEVICES=n), range(4))) == [LOADS_AFRESH] * 4
    assert libraries.load() == LOADS
    assert [path.name for path in cache_file(libraries.home).parent.iterdir()] == ["probes.cache"]


def test_nothing_is_kept_of_files_that_have_only_just_changed(libraries):
    options = {"before": "cache.SETTLING = 600", "CUDA_VISIBLE_DEVICES": 1}
    assert [libraries.load(**options) for _ in range(2)] == [LOADS_AFRESH] * 2


def test_the_cache_stays_small_and_keeps_what_is_new(tmp_path):
    for name in "abc":
        ask(tmp_path, f"cache.keep({name!r}, 'x' * (cache.SIZE_LIMIT * 2 // 5))")
    assert ask(tmp_path, "[name for name in 'abc' if cache.recall(name)]")[0] == ["b", "c"]


def test_a_librarys_last_words_are_told_from_the_loaders_trace():
    lines = [
        "     14186:\t  trying file=/a b/libx.so",
        "     14186:",
        "no end     14186:\tcalling init: /c",
        "12: text",
    ]
    assert traces._without_trace(lines) == (["no end", "12: text"], {"/a b/libx.so", "/c"})


def install(site, name, version, files, requires=()):
    files = distribution(name, version, files, requires)
    record = next(path for path in files if path.endswith("RECORD"))
    files[record] = "".join(f"{path},,{len(text)}\n" for path, text in files.items())
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    ("lost", "damage"),
    [
        ("one/deep/er/part.py", os.remove),
        ("one/deep/er/part.py", lambda path: shutil.rmtree(path.parents[1])),
        ("one/native.so", lambda path: os.truncate(path, 2)),
    ],
)
def test_a_file_that_is_lost_inside_a_package_is_seen(tmp_path, lost, damage):
    install(
        tmp_path / "site", "one", "1.0", {"one/__init__.py": "", "one/deep/er/part.py": "", "one/native.so": "code"}
    )
    question = "integrity.lost_files(packages.Installed(['site'])['one'])"
    assert ask(tmp_path, question)[0] == ask(tmp_path, question, before="integrity._rows_of_code = None")[0] == []
    damage(tmp_path / "site" / lost)
    assert ask(tmp_path, question)[0] == [lost]


def test_a_program_is_asked_its_version_once_and_a_script_each_time(tmp_path):
    source = '#include <stdio.h>\nint main(void) { puts("Cuda compilation tools, release 12.9, V12.9.86"); }'
    subprocess.run([need("cc"), "-xc", "-o", tmp_path / "ptxas", "-"], input=source, text=True, check=True)
    (tmp_path / "script").write_text("#!/bin/sh\nexec ./ptxas")
    (tmp_path / "script").chmod(0o755)
    question = "[xla._version(name, '') for name in ('./ptxas', './script')]"
    answers = [ask(tmp_path, question, before="from tfnbcheck.probes import xla") for _ in range(2)]
    assert [(versions, len(started)) for versions, started in answers] == [(["12.9.86"] * 2, 2), (["12.9.86"] * 2, 1)]


def test_a_repeated_check_gives_the_same_facts_and_asks_only_the_driver(tmp_path, driver):
    def check(**variables):
        before = "import tfnbcheck\nfacts = tfnbcheck.check().facts\nsame = facts.libraries, facts.xla, facts.conflicts, facts.install"
        question = "repr(same), facts.driver.init, 'packaging.specifiers' in sys.modules"
        options = {"LD_LIBRARY_PATH": driver, "PYTHONHASHSEED": 0, **variables}
        return ask(tmp_path, question, before, tensorflow("2.21"), **options)

    (first, *rest), _ = check()
    assert rest == [0, True]
    (second, *rest), started = check(STANDIN_GPU_COUNT=0)
    assert rest == [100, False]  # CUDA_ERROR_NO_DEVICE
    (second, *rest), started = check()
    assert sorted(second) == sorted(first)  # a set of targets may list them in another order
    assert [json.loads(request).keys() - {"bindings"} for request in started] == [{"driver"}, {"nvml"}]
