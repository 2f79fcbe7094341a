"""What is shared names no user, host or secret, and still says what went wrong."""

import getpass
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from environments import ROOT
from hypothesis import given
from hypothesis import strategies as st
from samples import CAUSES, HARMLESS, UNEXPLAINED

from tfnbcheck.views import redact

pwd = pytest.importorskip("pwd")

SECRET = "Zq7vK2mXw9Lp4TbN8cRd"
UUID = "8932f937-d72c-4106-c12f-20bd9faed9f6"


@pytest.fixture(scope="module", autouse=True)
def somebody():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", "/data/people/jroe")
        patch.setattr(getpass, "getuser", lambda: "jroe")
        patch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_name="jroe", pw_gecos="Jamie Roe,Room 4,,"))
        patch.setattr(socket, "gethostname", lambda: "rack9.lab.example")
        yield


@pytest.fixture
def on_windows(monkeypatch):
    monkeypatch.setattr(os.path, "expanduser", lambda path: path.replace("~", "C:\\Users\\J Roe", 1))
    monkeypatch.setattr(getpass, "getuser", lambda: "J Roe")


# Each is a text with {} for the secret, and what is left of it.
SECRETS = [
    ('password = "two {} words" next', 'password = "<token>" next'),
    ("password: two {} words", "password: <token>"),
    ("password='it\\'s {}' next", "password='<token>' next"),
    ('password = """{}"""', 'password = """<token>"""'),
    ('password = "never closed {}', 'password = "<token>'),
    ('token="open, secret="{}" next', 'token="<token>'),
    ("password=a;b&{} next", "password=<token> next"),
    ('{"api_key": "{}", "n": 1}', '{"api_key": "<token>", "n": 1}'),
    ('{\\"apiKey\\":\\"{}\\"}', '{\\"apiKey\\":\\"<token>\\"}'),
    ('os.environ["WANDB_KEY"] = "{}"', 'os.environ["WANDB_KEY"] = "<token>"'),
    ('token: str = "{}"', 'token: str = "<token>"'),
    ("login(token={}, retry=1)", "login(token=<token>, retry=1)"),
    ("auth=(me, {}) next", "auth=<token>) next"),
    ("AWS_SECRET_ACCESS_KEY=abcd/{}", "AWS_SECRET_ACCESS_KEY=<token>"),
    ("TF_TOKEN_app={}", "TF_TOKEN_app=<token>"),
    ("DB_PASS={}", "DB_PASS=<token>"),
    ("Invalid token '{}'", "Invalid token '<token>'"),
    ("<password>{}</password>", "<password><token></password>"),
    ("train --token {} --epochs 2", "train --token <token> --epochs 2"),
    ("train --db-password 'a {}' -v", "train --db-password '<token>' -v"),
    ("train --password={} -v", "train --password=<token> -v"),
    ("['train', '--api-key', '{}']", "['train', '--api-key', '<token>']"),
    ("curl -u me:{} -v", "curl -u <token> -v"),
    ("login me password {}", "login me password <token>"),
    ("X-Amz-Signature={}", "X-Amz-Signature=<token>"),
    ("sv=1&sig={}", "sv=1&<query>"),
    ("with url: /data?anything={} (Caused by", "with url: /data?<query> (Caused by"),
    ("Authorization: Bearer {}.123", "Authorization: Bearer <token>"),
    ("{'Authorization': 'Basic {}'}", "{'Authorization': '<token>'}"),
    ("Set-Cookie: a=1; session={}", "Set-Cookie: <token>"),
    ("sent Bearer {} twice", "sent Bearer <token> twice"),
    ("http://127.0.0.1:8888/lab?token={}&x=1", "http://127.0.0.1:8888/lab?<query>"),
    ("(https://files.example/a?{}).", "(https://<host>/<path>?<query>)."),
    ("http://localhost/back#state={}", "http://localhost/back?<query>"),
    ("https://hooks.example/services/{}", "https://<host>/<path>"),
    ("https://me:{}@mirror.example/simple", "https://<token>@<host>/<path>"),
    ("postgres://me:a@b/{}@db:5432", "postgres://<token>@<host>:5432"),
    ("git+https://{}@github.com/a/b", "git+https://<token>@github.com/a/b"),
    ("Server=db7;Password=two {};Encrypt=yes", "Server=<host>;Password=<token>;Encrypt=yes"),
    ("Driver=x;Pwd={}", "Driver=x;Pwd=<token>"),
    ("AccountKey={}==", "AccountKey=<token>"),
    ("-----BEGIN PRIVATE KEY-----\n{}\nab==\n-----END PRIVATE KEY-----\nnext", "<token>\nnext"),
    ("-----BEGIN PRIVATE KEY-----\n{}\nnext line", "<token>\nnext line"),
    ("hf_{}", "<token>"),
    ("ghp_{}", "<token>"),
    ("sk-proj-{}", "<token>"),
    ("eyJhbGciOiJub25lIn0.{}.c2ln", "<token>"),
]
NAMES = [
    ("/data/people/jroe/env and /data/people/jroe2", "~/env and /data/people/jroe2"),
    ("-L/data/people/jroe/lib in /data/people/jroe.", "-L~/lib in ~."),
    ("2>/data/people/jroe/log, loading.../data/people/jroe", "2>~/log, loading...~"),
    ("on rack9.lab.example, RACK9:22 and Rack9", "on <host>, <host>:22 and <host>"),
    ("hostname: node-17; on this host (node-17)", "hostname: <host>; on this host (<host>)"),
    ("information for host: atlas", "information for host: <host>"),
    ("in binary running on atlas. Make sure", "in binary running on <host>. Make sure"),
    ("Pool(host='atlas', port=443)", "Pool(host='<host>', port=443)"),
    ("ssh: connect to host atlas port 22", "ssh: connect to host <host> port 22"),
    (f"GPU-{UUID},GPU-8932f937 kernel-{UUID}.json", "GPU-<uuid>,GPU-<uuid> kernel-<uuid>.json"),
    ("write to a.b+c@mail.example.", "write to <user>@<host>."),
    ("ann@atlas:~$ ssh ann@192.0.2.7", "<user>@<host>:~$ ssh <user>@<host>"),
    ("192.0.2.7, ipv4:198.51.100.7:80 and 203.0.113.9.", "<address>, ipv4:<address>:80 and <address>."),
    ("NCCL INFO Using eth0:10.0.0.5<0>", "NCCL INFO Using eth0:<address><0>"),
    ("cuda_driver.cc:1] peers are 10.3.5.147", "cuda_driver.cc:1] peers are <address>"),
    ("(Worker pid=7, ip=10.0.0.5) ip-10-0-0-5", "(Worker pid=7, ip=<address>) <host>"),
    ("[2001:db8::7]:80 fe80::1%eth0 2001:db8:0:1:2:3:4:5", "[<address>]:80 <address> <address>"),
    ("ether 00:00:5e:00:53:01", "ether <address>"),
    ("grpc://atlas:8470 gs://our-bucket/scans", "grpc://<host>:8470 gs://<host>/<path>"),
    ("https://github.com.files.example/", "https://<host>/"),
    ("{0 -> atlas:8470, 1 -> gpu-2.hall:2222}", "{0 -> <host>:8470, 1 -> <host>:2222}"),
    ("no route to db.corp.example or NAS.local.", "no route to <host> or <host>."),
    ("\\\\files\\share '\\\\\\\\files\\\\share'", "\\\\<host>\\share '\\\\\\\\<host>\\\\share'"),
    ("node17:1234:1240 [0] NCCL INFO", "<host>:1234:1240 [0] NCCL INFO"),
    ("[node17:01234] *** Process received signal", "[<host>:01234] *** Process received signal"),
    ("rank 0 on node node17 exited on signal 9", "rank 0 on node <host> exited on signal 9"),
    ("srun: error: node17: task 0: Killed", "srun: error: <host>: task 0: Killed"),
    ("*** JOB 81 ON node17 CANCELLED", "*** JOB 81 ON <host> CANCELLED"),
    ("SLURM_NODELIST=node[17-19],atlas", "SLURM_NODELIST=<host>"),
    ("events.out.tfevents.1896321906.atlas.47.0.v2", "events.out.tfevents.1896321906.<host>"),
]
USERS = [
    ("/scratch/jroe/x /home/other/x /Users/other", "/scratch/<user>/x ~/x ~"),
    ("C:\\Users\\A Poe\\env c:\\\\users\\\\x\\\\y", "~\\env ~\\\\y"),
    ("C:\\Users\\A Poe", "~"),
    ("'C:\\Users\\a poe' and C:\\Users\\Ann O'Poe is full", "'~' and ~ is full"),
    ("/home/other and bin/python", "~ and bin/python"),
    ("/mnt/c/Users/A Poe/x /nfs/home/other", "/mnt/c/Users/<user>/x /nfs/home/<user>"),
    ("/tmp/pytest-of-JRoe/x D:\\Jamie Roe\\x", "/tmp/pytest-of-<user>/x D:\\<user>\\x"),
]
NEEDED = [
    "2 root error(s); libcudnn.so.9; bearer token failed",
    "libcudnn.so.9.1.0.70 libcurand.so.10.3.5.147",
    "nvidia-cudnn-cu12 9.1.0.70, nvidia-curand-cu12      10.3.5.147",
    "nvidia-cublas-cu12==12.4.5.8 ==12.4.5.8 cuDNN 8.9.7.29",
    "Loaded runtime CuDNN library: 8.9.7.29 but source was compiled with: 9.1.0.70.",
    "nvidia_cudnn_cu12-9.1.0.70-py3-none-any.whl (from versions: 10.3.2.56, 10.3.5.147)",
    "cuda_dnn.cc:522] op_kernel.cc:1839] file.py:12 train.py:1200",
    "2030-02-03 04:05:06.070809: WARNING:2030-02-03 04:05:06,070:jax",
    "/job:localhost/replica:0/task:0/device:GPU:0 dense/kernel:0 pid:4711",
    "pci bus id: 0000:af:00.0, 00000000:3B:00.0",
    "a::b c10::Add tsl::Token::Create face::add",
    "tensorflow.python.framework.errors_impl tf.io keras.src tf.io.gfile self.net google.protobuf.internal",
    "No module named 'scanner.io'; tensorflow 2.22.0.dev; sklearn.cluster failed.No such file",
    "https://www.tensorflow.org/install/gpu#linux, https://aka.ms/vs/16/release/vc_redist.x64.exe and keras.io",
    "https://developer.nvidia.com/cudnn https://github.com/keras-team/keras@main",
    "grpc://localhost:30569 127.0.0.1:8888 [::1]:80 file:///opt/x host='localhost'",
    "tokenizer: fast, num_tokens=512, pad_token_id=0, asttokens==2.4.1, tiktoken==0.7.0, hf_hub_download_to_cache",
    "signature_def: serving, input_signature=[TensorSpec()], signature=input_dataset:variant",
    'key: "metadata" PWD=/opt/x task-specific-fine-tuning',
    "failed to alloc 8 bytes on host: CUDA_ERROR_OUT_OF_MEMORY",
    "memcpy@GLIBC_2.14 @rpath/x.so python@3.11 x@w",
    "D:\\\\venv\\\\Lib\\\\x.dll \\\\?\\D:\\venv",
]


@pytest.mark.parametrize(("text", "clean"), SECRETS)
def test_secrets_are_removed(text, clean):
    assert redact.outside(text.replace("{}", SECRET)) == clean


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("text", "clean"), NAMES)
def test_hosts_and_addresses_are_removed(text, clean, strict):
    assert redact.outside(text, strict) == clean


@pytest.mark.parametrize("function", ["outside", "own"])
@pytest.mark.parametrize(("text", "clean"), USERS)
def test_only_a_report_loses_the_users_in_paths(text, clean, function):
    assert getattr(redact, function)(text, strict=True) == clean
    assert getattr(redact, function)(text) == text


def test_a_report_loses_this_users_name_in_any_spelling():
    assert redact.outside("JROE, Jamie Roe, jamie.roe", strict=True) == "<user>, <user>, <user>"


def test_a_label_is_not_taken_for_the_rest_of_a_users_name():
    assert redact.outside(f"C:\\Users\\Ann AccountKey={SECRET}", strict=True).endswith("=<token>")


def test_a_user_without_an_account_is_no_fault(monkeypatch):
    def unknown(*arguments):
        raise KeyError("uid not found")

    monkeypatch.setattr(getpass, "getuser", unknown)
    monkeypatch.setattr(pwd, "getpwuid", unknown)
    monkeypatch.setenv("HOME", "/")
    assert redact.outside("/opt/x by Jamie", strict=True) == "/opt/x by Jamie"


def test_a_windows_home_is_known_in_any_spelling(on_windows):
    assert redact.outside("c:\\users\\j roe\\a C:/Users/J Roe/b 'C:\\\\Users\\\\J Roe'") == "~\\a ~/b '~'"
    assert redact.outside("owner J ROE", strict=True) == "owner <user>"
    assert redact.command('"C:\\Users\\J Roe\\python.exe" -V') == '"%USERPROFILE%\\python.exe" -V'


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b(B\x1b[?25l \x9b0mtext", "red text"),
        ("\x1b]8;;https://files.example/a\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]0;a title\x07text\x1b]0;never closed\nnext", "text\nnext"),
        ("a\x00\x08\x7f\tb\r\nc\rrack9", "a\tb\nc\n<host>"),
        ("pass\x1b[0mword\x1b[1m=\x1b[0mx ra\x1b[1mck9", "password=<token> <host>"),
    ],
)
def test_terminal_escapes_go_first(text, clean):
    assert redact.outside(text) == clean


@pytest.mark.parametrize("text", NEEDED)
def test_what_a_diagnosis_needs_stays(text):
    assert redact.outside(text, strict=True) == text


@pytest.mark.parametrize("host", ["rack9", "driver", "kernel", "cudnn"])
def test_the_samples_are_explained_as_before(host, monkeypatch):
    from tfnbcheck import explain

    def diagnosis(log):
        report = explain(log)
        return report.verdict, [finding.id for finding in report.findings]

    monkeypatch.setattr(socket, "gethostname", lambda: host)
    for log in [*("\n".join(lines) for _, _, lines in CAUSES), *HARMLESS.values(), *UNEXPLAINED]:
        assert diagnosis(redact.outside(log, strict=True)) == diagnosis(log), log


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("host", ["ml", "driver"])
def test_our_advice_keeps_all_but_the_home_folder_and_uuids(host, strict, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    advice = "Update the driver, set token=none and run /envs/ml/bin/python. See https://help.example/a?b=10.3.5.147"
    assert redact.own(f"{advice} /data/people/jroe/x GPU-{UUID}", strict) == f"{advice} ~/x GPU-<uuid>"


def test_our_sentences_keep_a_word_that_is_also_the_users_name(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "will")
    assert redact.own("It will load /scratch/will/x.", strict=True) == "It will load /scratch/<user>/x."


def test_a_command_to_copy_stays_short():
    assert redact.command('"/data/people/jroe/My Envs/python" -m pip') == '"$HOME/My Envs/python" -m pip'
    assert redact.command("/data/people/jroe/ml/python -m pip") == "~/ml/python -m pip"


@pytest.mark.parametrize("word", ["{}/a", '"{}/a b"', "'{}/a b'", "--to={}/a", '"--to={}/a:{}"', "'a'{}/b"])
def test_a_command_to_copy_still_runs(word):
    def run(line):
        return subprocess.run(["sh", "-c", line], capture_output=True, check=True).stdout

    line = "printf '%s|' " + word.replace("{}", "/data/people/jroe")
    assert "jroe" not in redact.command(line)
    assert run(redact.command(line)) == run(line)


def test_redacting_imports_nothing_and_starts_nothing():
    code = """
import sys
from tfnbcheck.views import redact

events = []
sys.addaudithook(lambda event, arguments: events.append(event))
for function in (redact.outside, redact.own):
    function("password=x https://files.example/a 192.0.2.7 /home/other", strict=True)
redact.command("ls")
print(*{event for event in events if event.startswith(("import", "subprocess", "os.", "socket."))})
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["socket.gethostname"]


EXAMPLES = [text.replace("{}", SECRET) for text, _ in [*SECRETS, *NAMES, *USERS]] + NEEDED
anything = st.lists(st.one_of(st.text(max_size=12), st.sampled_from(NEEDED)), max_size=4).map(" ".join)
spacing = st.sampled_from([" ", "\t", "\n", "\r", " \x1b[0m"])


@given(anything, spacing, st.sampled_from(SECRETS), spacing, anything, st.booleans())
def test_a_secret_never_survives_whatever_surrounds_it(before, left, case, right, after, strict):
    planted = case[0].replace("{}", SECRET)
    assert SECRET not in redact.outside(before + left + planted + right + after, strict)


@given(st.integers(0, 1500), st.sampled_from(SECRETS))
def test_a_secret_never_survives_wherever_it_stands_in_a_long_log(position, case):
    assert SECRET not in redact.outside("." * position + " " + case[0].replace("{}", SECRET) + "\n" * 600)


@given(st.lists(st.one_of(st.sampled_from(EXAMPLES), st.text(max_size=12)), max_size=6).map("\n".join), st.booleans())
def test_redacting_twice_changes_nothing_more(text, strict):
    for function in (redact.outside, redact.own):
        once = function(text, strict)
        assert function(once, strict) == once


# fmt: off
PIECES = [
    "a", " ", "\n", "1", "1.", "9.1.0.70 ", "a.", "a-", "a:", "a@", "-", "\\", "'", '"', "?a", "://", "://a:", "fe80:",
    "\x1b[", "\x1b]", "token", "token=(", 'password="\\', "password=a ", "--token", "hostname: a,", "a.com.", "a.io ",
    "/home/", "C:\\Users\\a ", "/data/people/jroe/", "jroe ", "-----BEGIN A-----", "hf_", "bearer ",
]
# fmt: on


@pytest.mark.parametrize("piece", PIECES)
def test_time_grows_no_faster_than_the_text(piece):
    def cost(size):
        # One line, which ends with something for every rule.
        text = piece * (size // len(piece)) + " " + " ".join(EXAMPLES).replace("\n", " ")
        began = time.process_time()
        redact.outside(text, strict=True)
        redact.own(text, strict=True)
        redact.command(text)
        return time.process_time() - began

    cost(1)  # compiles the patterns
    # Sixteen times the text: quadratic work would take 256 times as long.
    assert cost(80_000) < 60 * max(cost(5_000), 0.005)
