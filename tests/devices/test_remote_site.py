"""A site behind a real sshd and a real adbd."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from hexrig.sites import remote_launch, temperatures, uploads
from hexrig.sites.remote import RemoteSite, open_site
from hexrig.sites.scripts import ask
from hexrig.sites.site import Launch
from hexrig.transports import open_transport
from hexrig.transports.base import Deadline, NoAnswerError
from hexrig_toolchain.errors import DeviceError, TransientError, UsageError
from support.relay import wait_until
from support.remotes import Remote
from support.sshd import running_sshd


@pytest.fixture
def site(remote):
    with closing(open_site("board", remote.config(simulator="qemu"))) as opened:
        yield opened


def shell(site, folder, script, files=None, timeout=30, **more):
    return site.launch(Launch(["sh", "-c", script], files or {}, timeout, **more), folder)


def random_file(path, size):
    path.write_bytes(os.urandom(size))
    return path


def kept(remote, part):
    return list(remote.workdir.glob(f"hexrig-*/{part}/*"))


def is_tidy(remote):
    return not kept(remote, "runs") + kept(remote, "transit") + list(remote.workdir.glob("*/hexrig-turn*"))


def processes_in(folder):
    """Every process of a launch works somewhere under the device's folder."""
    return [link.parent.name for link in Path("/proc").glob("[0-9]*/cwd") if _target(link).startswith(str(folder))]


def _target(link):
    try:
        return os.readlink(link)
    except OSError:
        return ""


def launcher(folder):
    """Like a real one, it needs a moment after SIGTERM to release its power vote."""
    return f"trap 'sleep 0.2; : > {folder}/released; exit' TERM; sleep 600 & : > {folder}/started; wait"


def test_files_arguments_and_environment_arrive_as_they_are(site, remote, tmp_path):
    program = tmp_path / "program"
    program.write_text('#!/bin/sh\ncat "a b\'c" ./-n > out; printf "%s|" "$@" "$WHERE"; echo oops >&2; exit 7\n')
    (tmp_path / "all").write_bytes(bytes(range(256)))
    files = {"run": program, "a b'c": tmp_path / "all", "-n": random_file(tmp_path / "large", 300_000)}
    awkward = ["$(true) `x` 'é' \"*\"", "", "two\nlines"]
    done = site.launch(Launch(["./run", *awkward], files, 30, ["out", "absent"], {"WHERE": "{folder};/a b"}), tmp_path)
    *arguments, where, _ = done.stdout.split("|")
    assert (done.status, arguments, done.stderr, done.timed_out) == (7, awkward, "oops\n", False)
    assert where.startswith(f"{remote.workdir}/")
    assert where.endswith(";/a b")
    assert (tmp_path / "out").read_bytes() == bytes(range(256)) + files["-n"].read_bytes()
    assert not (tmp_path / "absent").exists()
    assert next(remote.workdir.iterdir()).stat().st_mode & 0o777 == 0o700
    assert is_tidy(remote)
    wait_until(lambda: not processes_in(remote.workdir))


def test_statuses_are_a_shells(site, tmp_path):
    assert site.launch(Launch(["no-such-program"], {}, 30), tmp_path).status == 127
    assert shell(site, tmp_path, "kill -SEGV $$").status == 139
    assert (site.system().os, site.system().machine) == ("linux", os.uname().machine)


def test_a_repeated_run_takes_five_calls_at_most_and_pushes_nothing_twice(remote, tmp_path):
    files = {f"input{n}": random_file(tmp_path / f"input{n}", 400_000) for n in range(3)}
    config, calls = remote.config(simulator="qemu"), []

    class Counting:
        inner = open_transport(config)

        def __getattr__(self, name):
            calls.append(name)
            return getattr(self.inner, name)

    for _ in range(2):
        calls.clear()
        before, connections = remote.relay.bytes["up"], remote.relay.connections
        with closing(RemoteSite("board", config, Counting())) as site:
            site.system()
            job = {"job": random_file(tmp_path / "job", 500)}
            shell(site, tmp_path, "cp job a; head -c 11000000 /dev/zero > b", files | job, collect=["a", "b"])
        assert remote.relay.connections - connections <= 1
    assert calls == ["run", "run", "run", "get", "run", "close"]
    assert remote.relay.bytes["up"] - before < 50_000
    assert (tmp_path / "a").read_bytes() == job["job"].read_bytes()
    assert (tmp_path / "b").stat().st_size == 11_000_000
    assert is_tidy(remote)


def test_large_files_are_sent_before_their_hash_is_known_and_never_twice(site, remote, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "_LARGE_MIB", 2)
    first, twin = random_file(tmp_path / "first", 1_500_000), tmp_path / "twin"
    twin.write_bytes(first.read_bytes()[:-1] + bytes([first.read_bytes()[-1] ^ 1]))  # no sample sees the difference
    hashed = uploads.Upload.hashed

    def files_sent(**files):
        before = remote.relay.bytes["up"]
        shell(site, tmp_path, f"cat {' '.join(files)} > out", files, collect=["out"])
        assert (tmp_path / "out").read_bytes() == b"".join(path.read_bytes() for path in files.values())
        assert is_tidy(remote)
        return (remote.relay.bytes["up"] - before) // 1_500_000

    with monkeypatch.context() as patch:
        patch.setattr(
            uploads.Upload, "hashed", lambda self: wait_until(lambda: kept(remote, "transit/*")) and hashed(self)
        )
        assert files_sent(a=first, b=first) == 1
    assert files_sent(a=twin, b=first) == 1
    for stored in kept(remote, "store"):
        stored.touch()  # so that the device hashes it
    assert files_sent(a=first, b=twin) == 0
    shutil.rmtree(remote.workdir)
    assert files_sent(a=first, b=twin) == 2


def test_libraries_and_copies_are_no_links_into_the_store(site, tmp_path):
    """Android's loader tells a library its real path, beside which it looks for its settings."""
    files = dict.fromkeys(["data", "libhost.so", "program"], random_file(tmp_path / "file", 10))
    assert shell(site, tmp_path, "find . -type l", files, copies=["program"]).stdout == "./data\n"


def test_live_output_arrives_while_the_program_runs_and_is_whole(site, tmp_path):
    files, (out, err) = {"data": random_file(tmp_path / "data", 3_000_000)}, (bytearray(), bytearray())
    script = f"echo one; printf two >&2; until [ -e {tmp_path}/seen ]; do sleep 0.05; done; cat data; cat data >&2"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell, site, tmp_path, script, files, live=(out.extend, err.extend))
        wait_until(lambda: (out, err) == (b"one\n", b"two"))
        (tmp_path / "seen").touch()
    data, done = files["data"].read_bytes(), running.result()
    assert (done.status, done.stdout, done.stderr) == (0, "", "")
    assert (out, err) == (b"one\n" + data, b"two" + data)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_an_answer_is_read_however_it_is_cut_up(size):
    class InPieces:
        def run(self, script, deadline, *sinks):
            done = subprocess.run(["sh"], input=script.encode(), capture_output=True)
            for sink, data in zip(sinks, (done.stdout, done.stderr), strict=True):
                for at in range(0, len(data), size):
                    sink(data[at : at + size])

    script = r"""printf noise; printf noise >&2; say started; say started >&2; printf 'a\036'; say pulse
        printf '\036hexrig-\n'; printf b >&2; say pulse >&2; say ended >&2; say status 3; say results; printf 'r\n'"""
    out, err = bytearray(), bytearray()
    answer = ask(InPieces(), script, Deadline(20), (out.extend, err.extend))
    assert (out, err, answer.results, answer.stderr) == (b"a\x1e\x1ehexrig-\n", b"b", b"r\n", "noise")
    assert (answer.said["status"], answer.complete) == ("3", True)


def test_a_stored_file_with_the_right_name_size_and_date_but_old_content_is_replaced(site, remote, tmp_path):
    files = {"input": random_file(tmp_path / "input", 20_000)}
    shell(site, tmp_path, "true", files)
    [stored] = kept(remote, "store")
    dates = stored.stat().st_atime_ns, stored.stat().st_mtime_ns
    stored.chmod(0o700)
    random_file(stored, 20_000)
    os.utime(stored, ns=dates)
    shell(site, tmp_path, "cp input out", files, collect=["out"])
    assert (tmp_path / "out").read_bytes() == files["input"].read_bytes()

    stored.touch()  # other looks and the same content: hashed again, not pushed again
    before = stored.stat().st_ino, stored.stat().st_size
    shell(site, tmp_path, "true", files)
    assert (stored.stat().st_ino, stored.stat().st_size) == before


def test_a_program_that_writes_to_its_input_harms_no_later_run(site, tmp_path):
    (tmp_path / "source").write_text("right")
    files = {"input": tmp_path / "source"}
    shell(site, tmp_path, "chmod u+w input; printf wrong > input", files)
    shell(site, tmp_path, "printf ' again' >> input", files, collect=["input"])
    assert (tmp_path / "input").read_text() == "right again"


def test_the_store_is_bounded_and_drops_the_least_recently_used(remote, tmp_path):
    files = [random_file(tmp_path / name, 100) for name in "abc"]
    with closing(open_site("board", remote.config(simulator="qemu", store_limit=2))) as site:
        for index in (0, 1, 0, 2):
            shell(site, tmp_path, "true", {"input": files[index]})
        assert {path.read_bytes() for path in kept(remote, "store")} == {files[0].read_bytes(), files[2].read_bytes()}
        assert shell(site, tmp_path, "cat a b c | wc -c", {path.name: path for path in files}).stdout == "300\n"


def test_ten_mebibytes_on_both_streams_do_not_deadlock(site, tmp_path):
    flood = "yes | head -c 10485760"
    done = shell(site, tmp_path, f"({flood}; echo last) & ({flood}; echo final) >&2; wait")
    assert done.stdout.endswith("y\nlast\n")
    assert done.stderr.endswith("y\nfinal\n")


def test_a_run_that_never_ends_gets_sigterm_at_its_deadline(site, remote, tmp_path):
    done = shell(site, tmp_path, f"echo begun; ({launcher(tmp_path)}) & wait", timeout=0.7)
    assert (done.timed_out, done.stdout) == (True, "begun\n")
    assert (tmp_path / "released").exists()
    assert is_tidy(remote)
    wait_until(lambda: not processes_in(remote.workdir))


@pytest.mark.parametrize("remote", ["ssh"], indirect=True)
def test_a_run_that_ignores_sigterm_is_killed(site, remote, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_launch, "GRACE_SECONDS", 1)
    done = shell(site, tmp_path, "trap '' TERM; sleep 600 & sleep 600", timeout=0.3)
    assert (done.timed_out, done.status) == (True, 137)
    wait_until(lambda: not processes_in(remote.workdir))


def test_a_device_that_stops_answering_is_given_up_and_stops_its_own_run(site, remote, tmp_path):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell, site, tmp_path, launcher(tmp_path), timeout=0.8)
        wait_until((tmp_path / "started").exists)
        remote.relay.flowing.clear()
        try:
            with pytest.raises(NoAnswerError, match="'board': It stopped answering"):
                running.result(20)
            assert (tmp_path / "released").exists()
            assert not processes_in(remote.workdir)
        finally:
            remote.relay.flowing.set()


def test_a_connection_cut_during_a_run_is_an_error_and_an_old_result_is_never_read(site, remote, tmp_path):
    shell(site, tmp_path, "echo old > result", collect=["result"])
    (tmp_path / "result").unlink()
    with ThreadPoolExecutor() as pool:
        script = f"echo >> {tmp_path}/starts; {launcher(tmp_path)}"
        running = pool.submit(shell, site, tmp_path, script, timeout=600, collect=["result"])
        wait_until((tmp_path / "started").exists)
        time.sleep(0.2)
        remote.relay.cut()
        with pytest.raises(TransientError, match="lost during the run"):
            running.result(20)
    wait_until(lambda: (tmp_path / "released").exists() and is_tidy(remote) and not processes_in(remote.workdir))
    assert not (tmp_path / "result").exists()
    assert (tmp_path / "starts").read_text() == "\n"
    assert shell(site, tmp_path, "echo back").stdout == "back\n"


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_connection_cut_during_a_transfer_is_mended(site, remote, tmp_path, direction):
    files = {"input": random_file(tmp_path / "input", 12_000_000)}
    site.system()
    connections = remote.relay.connections
    remote.relay.cut_after(5_000_000, direction)
    shell(site, tmp_path, f"cp input out; echo >> {tmp_path}/starts", files, collect=["out"])
    assert remote.relay.connections > connections
    assert (tmp_path / "out").read_bytes() == files["input"].read_bytes()
    assert (tmp_path / "starts").read_text() == "\n"
    assert is_tidy(remote)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_the_run_is_stopped_when_hexrig_is(remote, tmp_path, ending):
    code = (
        "import sys; from pathlib import Path; from hexrig.config import load_devices;"
        "from hexrig.sites.remote import open_site; from hexrig.sites.site import Launch;"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "site = open_site('board', load_devices(Path(sys.argv[1]))['board']);"
        "site.launch(Launch(['sh', '-c', sys.argv[2]], {}, 600), Path())"
    )
    command = [sys.executable, "-c", code, remote.device_file(simulator="qemu"), launcher(tmp_path)]
    with subprocess.Popen(command, process_group=0, stderr=subprocess.DEVNULL) as host:
        wait_until((tmp_path / "started").exists)
        os.killpg(host.pid, ending)
    if ending == signal.SIGINT:  # Ctrl-C returns only once the device is at rest
        assert (tmp_path / "released").exists()
        assert is_tidy(remote)
    wait_until(lambda: (tmp_path / "released").exists() and is_tidy(remote) and not processes_in(remote.workdir))


def take_turns(configs, folder, first_seconds=0.3):
    def one(number):
        (folder / f"own{number}").write_text("x")
        script = (
            f"mkdir {folder}/inside && sleep {first_seconds if number == 0 else 0.1} && ls && rmdir {folder}/inside"
        )
        with closing(open_site("board", configs[number])) as site:
            return shell(site, folder, script, {f"own{number}": folder / f"own{number}"}).stdout

    with ThreadPoolExecutor(len(configs)) as pool:
        assert list(pool.map(one, range(len(configs)))) == [f"own{number}\n" for number in range(len(configs))]


def test_runs_on_one_device_take_turns_and_see_only_their_own_files(remote, tmp_path):
    take_turns([remote.config(simulator="qemu")] * 4, tmp_path, first_seconds=1.5)  # longer than one script waits
    assert is_tidy(remote)


@pytest.mark.parametrize("remote", ["ssh"], indirect=True)
def test_hardware_has_one_lock_whatever_the_workdir(remote, tmp_path):
    take_turns([remote.config(workdir=str(tmp_path / name)) for name in "abc"], tmp_path)


def test_what_a_dead_run_left_neither_blocks_nor_stays(site, remote, tmp_path):
    shell(site, tmp_path, "true")
    top = next(remote.workdir.iterdir())
    for name in (f"hexrig-turn.{os.getpid()}.1", "runs/dead", "transit/dead"):
        (top / name).mkdir()
        os.utime(top / name, (0, 0))
    assert shell(site, tmp_path, "true").status == 0
    assert is_tidy(remote)


def test_temperatures_come_from_the_dsps_sensor(site, tmp_path, monkeypatch):
    for number, (kind, value) in enumerate([("cpu-0", 70000), ("nspss-0", 41500), ("nspss-1", -273000)]):
        (tmp_path / f"thermal_zone{number}").mkdir()
        (tmp_path / f"thermal_zone{number}/type").write_text(f"{kind}\n")
        (tmp_path / f"thermal_zone{number}/temp").write_text(f"{value}\n")
    monkeypatch.setattr(temperatures, "THERMAL_FOLDER", str(tmp_path))
    done = shell(site, tmp_path, f"echo 58000 > {tmp_path}/thermal_zone1/temp")
    assert (done.celsius_before, done.celsius_after) == (41.5, 58)
    assert temperatures.celsius("battery=30000 lmh-dcvs-00=75000") is None


def test_a_folder_that_cannot_be_used_is_named(remote, tmp_path):
    (tmp_path / "file").touch()
    with closing(open_site("board", remote.config(workdir=f"{tmp_path}/file/below"))) as site:
        with pytest.raises(DeviceError, match=r"(?s)Cannot create .*file/below.*set `workdir`"):
            shell(site, tmp_path, "true")
        with pytest.raises(UsageError, match="plain file name"):
            shell(site, tmp_path, "true", collect=["../up"])


@pytest.mark.parametrize("box", ["busybox", "toybox"])
def test_a_device_needs_only_a_shell_and_one_box_of_tools(box, tmp_path):
    program, own_shell = shutil.which(box), shutil.which("busybox" if box == "busybox" else "mksh")
    if not program or not own_shell:
        pytest.skip(f"{box} or its shell is not installed")
    tools = tmp_path / "bin"
    tools.mkdir()
    listing = subprocess.check_output([program, *(["--list"] if box == "busybox" else [])], text=True)
    for name in {*listing.split(), "sh"}:
        (tools / name).symlink_to(own_shell if name == "sh" else program)
    (tmp_path / ".bashrc").write_text("echo Welcome; printf 'no line end'; echo noise >&2\n")
    with running_sshd(tmp_path, path=tools) as server:
        remote = Remote("ssh", server.settings(), server.relay, tmp_path)
        files = {"small": random_file(tmp_path / "small", 3000), "large": random_file(tmp_path / "large", 10_500_000)}
        with closing(open_site("board", remote.config(simulator="qemu", store_limit=1))) as site:
            assert site.system().machine == os.uname().machine
            for _ in range(2):
                done = shell(site, tmp_path, "cat small large > out; exit 3", files, collect=["out"])
                assert (done.status, done.stdout, done.stderr) == (3, "", "")
                assert (tmp_path / "out").read_bytes() == files["small"].read_bytes() + files["large"].read_bytes()
                for stored in kept(remote, "store"):
                    stored.touch()
            assert server.relay.bytes["up"] < 11_000_000
            assert site.launch(Launch(["no-such-program"], {}, 30), tmp_path).status == 127
            out, err = bytearray(), bytearray()
            done = shell(site, tmp_path, "printf a; printf b >&2; kill -SEGV $$", live=(out.extend, err.extend))
            assert (done.status, out, err) == (139, b"a", b"b")
            assert shell(site, tmp_path, launcher(tmp_path), timeout=0.5).timed_out
        assert (tmp_path / "released").exists()
        assert sum(path.stat().st_size for path in kept(remote, "store")) < 1 << 20
        take_turns([remote.config(simulator="qemu")] * 2, tmp_path)
        assert is_tidy(remote)
        wait_until(lambda: not processes_in(remote.workdir))


def test_a_transfer_to_a_device_that_stops_answering_ends_long_before_its_deadline(remote, tmp_path):
    with closing(open_transport(remote.config())) as transport:
        ask(transport, ":", Deadline(20))
        remote.relay.flowing.clear()
        try:
            with pytest.raises(NoAnswerError):
                transport.put(random_file(tmp_path / "input", 1000), f"{tmp_path}/copy", Deadline(600, silence=0.5))
        finally:
            remote.relay.flowing.set()


def test_threads_share_one_site(site, tmp_path):
    with ThreadPoolExecutor(12) as pool:
        said = pool.map(lambda number: site.system() and shell(site, tmp_path, f"echo {number}").stdout, range(12))
        assert list(said) == [f"{number}\n" for number in range(12)]
