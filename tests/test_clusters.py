"""Schedulers, ranks and workers. The variables are those of Slurm's, Torque's, LSF's and NVIDIA's documents."""

import json
import os
import pickle
import subprocess
import sys

import pytest
from commands import run
from environments import clean_env, need, need_linux, tensorflow
from faults import program
from hypothesis import given
from hypothesis import strategies as st
from native_lines import HARMLESS, OUT_OF_MEMORY
from samples import CAUSES

import tfnbcheck
from tfnbcheck.diagnose.ranks import explain_each
from tfnbcheck.logs.files import read_text
from tfnbcheck.logs.ranks import by_rank
from tfnbcheck.logs.verdicts import Verdicts
from tfnbcheck.probes import jobs
from tfnbcheck.scripts import ranks
from tfnbcheck.views.commands import for_shell

POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}


def command(home, *words, python=sys.executable, **variables):
    env = clean_env(home, **variables)
    return subprocess.run([python, "-m", "tfnbcheck", *words], env=env, cwd=home, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("env", "scheduler"),
    [
        ({"SLURM_JOB_GPUS": "0"}, "Slurm"),
        ({"SLURM_STEP_GPUS": "2,3"}, "Slurm"),
        ({"SLURM_GPUS_ON_NODE": "1"}, "Slurm"),
        ({"SLURM_JOB_ID": "9", "SLURM_GPUS_ON_NODE": "0", "CUDA_VISIBLE_DEVICES": "0"}, None),
        ({"PBS_JOBID": "9.head", "CUDA_VISIBLE_DEVICES": "GPU-3f2a"}, "PBS"),
        ({"PBS_JOBID": "9.head", "PBS_NGPUS": "0", "CUDA_VISIBLE_DEVICES": "-1"}, None),
        ({"PBS_JOBID": "9.head", "PBS_GPUFILE": __file__}, "PBS"),
        ({"PBS_JOBID": "9.head", "PBS_GPUFILE": os.devnull}, None),
        ({"LSB_JOBID": "9", "CUDA_VISIBLE_DEVICES_ORIG": "7"}, "LSF"),
        ({"LSB_JOBID": "9"}, None),
        ({**POD, "NVIDIA_VISIBLE_DEVICES": "GPU-3f2a"}, "Kubernetes"),
        ({**POD, "NVIDIA_VISIBLE_DEVICES": "all"}, None),
        ({**POD, "NVIDIA_VISIBLE_DEVICES": "void"}, None),
        ({"CUDA_VISIBLE_DEVICES": "0", "NVIDIA_VISIBLE_DEVICES": "0"}, None),
    ],
)
def test_a_grant_is_read_only_from_what_a_scheduler_sets(env, scheduler):
    job = jobs.read(env)
    assert (job and job.scheduler) == scheduler


def test_a_job_without_its_gpu_is_broken_and_a_login_node_speaks_only_for_itself(tmp_path, driver):
    python, job = tensorflow("2.21"), {"SLURM_JOB_ID": "9", "SLURMD_NODENAME": "n1", "SLURM_JOB_GPUS": "0"}
    program(tmp_path / "bin" / "sbatch", "#!/bin/sh")
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    lost = command(tmp_path, "check", "--json", python=python, PATH=path, **job)
    report = json.loads(lost.stdout)
    assert (lost.returncode, report["verdict"], report["gpu_usable"]) == (1, "broken", False)
    assert [one["id"] for one in report["findings"]] == ["granted-gpu-missing"]
    assert "granted" not in command(tmp_path, "check", python=python, LD_LIBRARY_PATH=driver, **job).stdout
    login = command(tmp_path, "check", python=python, PATH=path)
    assert (login.returncode, "holds for this node only" in login.stdout) == (0, True)
    assert command(tmp_path, "check", "--require-gpu", python=python).returncode == 1
    assert "[granted-gpu-missing]" in command(tmp_path, "run", "true", python=python, **job).stderr


@pytest.mark.parametrize(
    ("env", "rank"),
    [
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURMD_NODENAME": "n1", "SLURM_STEP_ID": "0"}, 0),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURMD_NODENAME": "n1"}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, None),
        ({"SLURM_PROCID": "1", "OMPI_COMM_WORLD_RANK": "6"}, 6),
        ({"PMI_RANK": "2", "PMI_SIZE": "3"}, 2),
    ],
)
def test_the_rank_is_the_launchers(monkeypatch, env, rank):
    monkeypatch.setattr(os, "environ", env)
    assert ranks.rank() == rank


def test_each_rank_gives_one_line_and_explain_groups_them_again(tmp_path):
    need_linux()
    log = ""
    for rank in range(3):
        script = f"printf %s '{HARMLESS}' >&2" + (f"; printf %s '{OUT_OF_MEMORY}' >&2; exit 1" if rank == 1 else "")
        env = clean_env(tmp_path, OMPI_COMM_WORLD_RANK=rank, OMPI_COMM_WORLD_SIZE=3)
        stderr = run(tmp_path, "sh", "-c", script, env=env).stderr
        (verdict,) = (line for line in stderr.splitlines() if not line.startswith("    | "))
        assert verdict.startswith(f"tfnbcheck: rank {rank} on ")
        log += stderr
    (tmp_path / "job.out").write_text(log, encoding="utf-8")
    done = command(tmp_path, "explain", "job.out")
    odd, others = done.stdout.split("==> ")[1:]
    assert (odd.splitlines()[0], "[gpu-out-of-memory]" in odd) == ("1 of 3: job.out, rank 1 <==", True)
    assert (others.splitlines()[0], "✔" in others) == ("2 of 3: job.out, rank 0; job.out, rank 2 <==", True)
    assert done.returncode == 1


def test_many_files_are_grouped_with_the_odd_one_first_and_json_keeps_its_order(tmp_path):
    for rank in range(4):
        (tmp_path / f"{rank}.log").write_text(HARMLESS if rank == 2 else OUT_OF_MEMORY.replace("1", str(rank + 1)))
    names = [f"{rank}.log" for rank in range(4)]
    headings = [line for line in command(tmp_path, "explain", *names).stdout.splitlines() if "==>" in line]
    assert headings == ["==> 1 of 4: 2.log <==", "==> 3 of 4: 0.log; 1.log; 3.log <=="]
    lines = command(tmp_path, "explain", "--json", *names).stdout.splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["broken", "broken", "ok", "broken"]


@pytest.mark.parametrize("label", ["{:2}: ", "[1,{}]<stderr>:", "[{}] ", "[rank{}]: "])
def test_one_log_with_a_launchers_labels_is_taken_apart(tmp_path, label):
    lines = [label.format(rank) + HARMLESS for rank in range(12)] + [label.format(11) + OUT_OF_MEMORY]
    (tmp_path / "job.out").write_text("".join(["Loading modules\n", *lines]))
    headings = [line for line in command(tmp_path, "explain", "job.out").stdout.splitlines() if "==>" in line]
    assert headings == ["==> 1 of 12: job.out, rank 11 <==", "==> 11 of 12: job.out, rank 0 to 10 <=="]


def verdicts(log):
    return {name: report.verdict for name, report in explain_each("log", read_text(log))}


@pytest.mark.parametrize("line", ["{}: 640x480 1 person\n", "[{}] loss 0.3\n", "{}: " + HARMLESS.replace("\n", "\r")])
def test_a_log_that_only_counts_its_steps_has_no_ranks(line):
    assert verdicts("".join(map(line.format, [0, 1, 2] * 9)) + HARMLESS) == {"log": "ok"}


@pytest.mark.parametrize("line", ["{}: " + HARMLESS, "tfnbcheck: rank {} on n1: ✔ TensorFlow uses your GPU.\n"])
def test_an_error_that_belongs_to_no_rank_is_not_lost(line):
    log, ranks = "".join(map(line.format, [0, 1] * 3)), {"log, rank 0": "ok", "log, rank 1": "ok"}
    assert verdicts(f"Loading modules\n{log}") == ranks
    error = "slurmstepd: error: *** JOB 9 ON n1 CANCELLED AT 2031-05-06T07:08:09 DUE TO TIME LIMIT ***\n"
    assert verdicts(log + error) == {**ranks, "log, the other lines": "unexplained"}


def in_blocks(data, size):
    return iter([(None, data[start : start + size]) for start in range(0, len(data), size)])


@given(st.lists(st.tuples(st.integers(0, 3), st.text("ab :1", min_size=1)), max_size=30), st.integers(50, 300))
def test_taking_ranks_apart_loses_no_line_and_keeps_each_ranks_order(lines, size):
    lines = [(0, "tfnbcheck: a"), *[(0, "a"), (1, "b")] * 6, *lines]
    with by_rank(in_blocks("".join(f"{rank}: {text}\n" for rank, text in lines).encode(), size)) as parts:
        found = {rank: b"".join(block for _, block in part).decode().splitlines() for rank, part in parts.items()}
    assert found == {rank: [text for other, text in lines if other == rank] for rank, _ in lines}


@given(
    st.lists(
        st.sampled_from(["plain\n", "  indented\n", "    | quoted\n", "tfnbcheck: ✖ Title [an-id] tfnbcheck: ? More\n"])
    ),
    st.integers(1, 60),
)
def test_our_own_lines_are_found_wherever_a_block_ends(lines, size):
    data, whole, split = "".join(lines).encode(), Verdicts(), Verdicts()
    kept = [
        b"".join(block for _, block in one.take_from(in_blocks(data, n))) for one, n in ((whole, 9999), (split, size))
    ]
    assert kept[0] == kept[1]
    assert kept[0].count(b"plain") + kept[0].count(b"quoted") == lines.count("plain\n") + lines.count("    | quoted\n")
    assert [one.cause for one in split.found] == ["an-id"] * data.count(b"Title")


def test_a_report_pickles_without_the_secrets_of_its_process(monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    report = tfnbcheck.check()
    stored = pickle.dumps(report)
    assert b"hunter2" not in stored
    assert pickle.loads(stored).to_dict() == report.to_dict()
    assert tfnbcheck.compare([pickle.loads(stored)] * 2) == tfnbcheck.compare([report] * 2)
    assert tfnbcheck.compare([report] * 2).startswith("==> 2 of 2: worker 0 to 1 <==")


def test_workers_are_checked_on_a_real_cluster_and_the_odd_one_comes_first(kernel):
    assert "has no Dask client" in kernel.run("%tfcheck workers").error
    options = "n_workers=3, threads_per_worker=1, host='127.0.0.1', dashboard_address=None, scheduler_kwargs={'dashboard_address': '127.0.0.1:0'}, worker_dashboard_address='127.0.0.1:0'"
    cell = kernel.run(f"""
from distributed import Client, LocalCluster
client = Client(LocalCluster({options}))
def choose(dask_worker):
    if dask_worker.name == 1:
        import sys, tempfile
        sys.path.insert(0, folder := tempfile.mkdtemp())
        open(folder + "/tensorflow.py", "w").close()
def remove():
    import sys
    sys.modules.update({{name: None for name in ["tfnbcheck", *sys.modules] if name.startswith("tfnbcheck")}})
client.run(choose);""")
    assert cell.error is None
    cell = kernel.run("%tfcheck workers")
    kernel.run("client.run(remove, workers=list(client.nthreads())[:1]);")
    without = kernel.run("%tfcheck workers")
    kernel.run("client.cluster.close(); client.close()")
    assert ("not installed there" in without.shown, without.stderr) == (True, "")
    odd, others, where = (data["text/plain"] for data in cell.displays)
    assert (odd.splitlines()[0], "tensorflow.py" in odd) == ("1 of 3: worker 1", True)
    assert (others.splitlines()[0], "tensorflow.py" in others) == ("2 of 3: worker 0; worker 2", False)
    assert "workers' environment" in where


def test_the_command_lines_advice_names_no_magic(tmp_path):
    names = [f"{number}.log" for number in range(len(CAUSES))]
    for name, (*_, lines) in zip(names, CAUSES):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    for words in (["explain", *names], ["explain", "--json", *names], ["check"], ["report"], ["recommend"]):
        shown = command(tmp_path, *words).stdout
        assert shown
        assert not [word for word in ("%tfcheck", "%pip", "%env", "%conda", "estart the kernel") if word in shown]


def test_the_command_line_calls_a_notebooks_kernel_python_and_leaves_other_kernels():
    words = "It will kill the kernel. Then restart this kernel. This kernel keeps it. The kernel module has no kernels."
    assert for_shell(words) == (
        "It will kill Python. Then restart Python. This process keeps it. The kernel module has no kernels."
    )


def test_a_reader_that_leaves_does_not_change_the_verdicts_status(tmp_path):
    (tmp_path / "bad.log").write_text(OUT_OF_MEMORY)
    for words in ("check", "explain bad.log"):
        line = f'exec 3> >(:); wait $!; "$0" -m tfnbcheck {words} >&3'
        env = clean_env(tmp_path, SLURM_JOB_GPUS=0)
        done = subprocess.run([need("bash"), "-c", line, sys.executable], env=env, cwd=tmp_path, capture_output=True)
        assert (done.returncode, done.stderr) == (1, b"")
