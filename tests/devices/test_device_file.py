"""The device file: as people save it, its mistakes, where it is found, and adding to it."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hexrig.config import find_device_file, load_devices, user_device_file
from hexrig.config.model import AdbConfig, DeviceConfig, SshConfig
from hexrig.config.reading import parse_devices
from hexrig.config.schema import json_schema
from hexrig.config.writing import add_entry
from hexrig.model.power import Vote
from hexrig_toolchain.errors import UsageError

CONFIGS = Path(__file__).parents[2] / "configs"
CLEAN = """\
# The lab
devices:
  phone:
    adb: {serial: 0123456}  # on the desk
    power: low_plus
  board:
    ssh:
      host: rb5.lab
      port: 22
    hvx: v66
    clock_scaling: false
"""
DEVICES = {
    "phone": DeviceConfig(adb=AdbConfig(serial="0123456"), power="low_plus"),
    "board": DeviceConfig(ssh=SshConfig("rb5.lab", 22), hvx=66),
}
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace("  ", "\t").replace(": ", ":\t"),
    "four spaces": CLEAN.replace("  ", "    "),
    "pasted": CLEAN.replace("  ", "\xa0\xa0").rstrip(),
    "case": re.sub(r"devices|adb|ssh|power|serial|low_plus|v66|false|hvx", lambda word: word[0].upper(), CLEAN),
    "hyphens": CLEAN.replace("_", "-").replace("v66", "66").replace("22", "'22'"),
    "json": json.dumps(yaml.load(CLEAN, yaml.BaseLoader), indent="\t"),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "hexrig.yaml"


def load(file, text):
    file.write_bytes(text.encode())
    return load_devices(file)


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it(file, text):
    assert load(file, text) == DEVICES


@pytest.mark.parametrize("serial", ["0123456", "1e5", "0x1F", "1_000", "12:30", "no", "1.50"])
def test_a_serial_stays_as_typed(file, serial):
    assert load(file, f"devices:\n  a:\n    adb:\n      serial: {serial}\n")["a"].adb.serial == serial


@pytest.mark.parametrize("ssh", ["host: 'root:hunter2@rb5'", "host: rb5, jump: 'a:22,ssh://me:hunter2@gate'"])
def test_a_password_in_an_address_is_refused_and_not_repeated(file, ssh):
    assert load(file, "devices: {a: {ssh: {host: 'root@rb5:22', jump: 'ssh://me@a:22,me@b'}}}")
    with pytest.raises(UsageError, match="password_env") as raised:
        load(file, f"devices: {{a: {{ssh: {{{ssh}}}}}}}")
    assert "hunter2" not in str(raised.value)


def test_votes_commands_paths_and_shared_settings(file, home):
    devices = load(
        file,
        """
        devices:
          one: &usual
            ssh: {host: a, key: keys/id, known_hosts: ~/hosts}
            power: {mips: 1000, latency: 10}
            sign: ./sign.sh "my key"
            linker: [ld.lld, -v]
            dsp_library_path: /a;/b
          two: {<<: *usual, power: TURBO}
        """,
    )
    one = devices["one"]
    assert (one.ssh.key, one.ssh.known_hosts) == (f"{file.parent}/keys/id", f"{home}/hosts")
    assert (one.power, one.dsp_library_path) == (Vote(mips=1000, latency=10), ("/a", "/b"))
    assert (one.sign, one.linker) == ((f"{file.parent}/sign.sh", "my key"), ("ld.lld", "-v"))
    assert (devices["two"].power, devices["two"].ssh) == ("turbo", one.ssh)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("power:", "powr:", r":5: Unknown key 'powr' in device 'phone'. Did you mean 'power'\?"),
        ("low_plus", "trubo", r":5: .*'trubo'. Did you mean 'turbo'\?"),
        ("low_plus", "{mips: -1}", r":5: .*from 0 to"),
        ("low_plus", "", r":5: power: there is no value"),
        ("hvx: v66", "hvx: v66\n    HVX: v68", r":11: 'HVX' is repeated; it is also on line 10"),
        ("board:", "phone:", r":6: 'phone' is repeated"),
        ("board:", "sim:", r":6: 'sim' is a built-in device"),
        ("v66", "v6", r":10: hvx: 'v6' is not an HVX version"),
        ("22", "70000", r":9: port: .* from 1 to 65535"),
        ("false", "flase", r":11: .*Did you mean 'false'\?"),
        ("hvx: v66", "timeout: 30s", r":10: timeout: .*with no unit"),
        ("hvx: v66", "timeout: nan", r":10: timeout: "),
        ("hvx: v66", "simulator: qmu", r":10: .*Did you mean 'qemu'\?"),
        ("hvx: v66", "adb: {}", r":7: .*ssh or adb, not both"),
        ("      port", "    port", r":9: .*belongs under 'ssh'"),
        ("      host: rb5.lab\n", "", r":8: ssh needs 'host'"),
        ("{serial: 0123456}", "0123456", r":4: .*Write it as `adb: \{serial"),
        ("0123456}", "0123456", r":4: This is not valid YAML"),
        ("  board:\n", "  spare:\n  board:\n", r":6: 'spare' has no settings"),
        ("      host", "\thost", r":9: .*Line 8 is indented with a tab"),
        ("devices:", "device:", r":2: .*Did you mean 'devices'\?"),
        ("rb5.lab", "rb5\0", r":8: There is a control character"),
    ],
)
def test_a_mistake_has_its_file_its_line_and_a_suggestion(file, old, new, message):
    with pytest.raises(UsageError, match=re.escape(str(file)) + message):
        load(file, CLEAN.replace(old, new))


def test_every_mistake_is_reported_at_once_and_no_password_is_repeated(file):
    with pytest.raises(UsageError) as raised:
        load(file, CLEAN.replace("port: 22", "password: hunter2!\n      password_env: hunter2!").replace("v66", "x"))
    assert re.findall(r"yaml:(\d+):", str(raised.value)) == ["9", "10", "11"]
    assert "hunter2" not in str(raised.value)


def test_other_encodings_and_missing_files_are_named(file):
    with pytest.raises(UsageError, match="No such file"):
        load_devices(file)
    file.write_text(CLEAN, "utf-16")
    with pytest.raises(UsageError, match="Save the file as UTF-8"):
        load_devices(file)


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("{}[]:,&*<!|>'\"#-? \t\na1", max_size=6))
def test_any_slip_of_the_keyboard_gives_devices_or_a_line(start, length, typed):
    try:
        outcome = parse_devices(CLEAN[:start] + typed + CLEAN[start + length :], Path("f"))
    except UsageError as error:
        outcome = str(error)
    assert isinstance(outcome, dict) or re.match(r"f:\d+: ", outcome)


def test_the_search_takes_the_nearest_file_and_stops_at_the_repositorys_root(tmp_path, monkeypatch):
    inner = tmp_path / "repository/a/b"
    inner.mkdir(parents=True)
    (tmp_path / "repository/.git").touch()
    (tmp_path / "hexrig.yaml").write_text(CLEAN)
    monkeypatch.chdir(inner)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    assert load_devices() == {}
    for nearer in (user_device_file(), tmp_path / "repository/hexrig.yaml", inner.parent / "hexrig.yaml"):
        nearer.parent.mkdir(parents=True, exist_ok=True)
        nearer.touch()
        assert find_device_file() == nearer
    assert load_devices(tmp_path / "hexrig.yaml") == DEVICES


def test_another_users_file_is_refused_unless_it_is_named(file, monkeypatch):
    file.write_text(CLEAN)
    monkeypatch.chdir(file.parent)
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    with pytest.raises(UsageError, match="belongs to another user"):
        load_devices()
    assert load_devices(file) == DEVICES


@pytest.mark.parametrize("example", sorted(CONFIGS.glob("devices/*.yaml")), ids=lambda path: path.name)
def test_each_example_loads_and_fits_the_schema(example):
    document = yaml.safe_load(example.read_text())
    assert list(load_devices(example)) == list(document["devices"])
    jsonschema.validate(document, json_schema())


@pytest.mark.parametrize("entry", [{"powr": "low"}, {"power": "fast"}, {"ssh": {}}, {"ssh": {"host": "a"}, "adb": {}}])
def test_the_published_schema_is_current_and_refuses_mistakes(entry):
    published = json.loads((CONFIGS / "hexrig.schema.json").read_text())
    assert published == json.loads(json.dumps(json_schema())), "hexrig devices schema > configs/hexrig.schema.json"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"devices": {"a": entry}}, published)


@pytest.mark.parametrize("text", [*SAVED.values(), "", "# only this", "devices:\n", '{"devices": {}}'])
def test_adding_an_entry_keeps_every_byte(file, text):
    before = load(file, text)
    file.chmod(0o600)
    add_entry(file, "007", {"adb": {"serial": "0089"}, "hvx": "v68"}, "Pixel\nhvx: v62")
    assert load_devices(file) == before | {"007": DeviceConfig(adb=AdbConfig("0089"), hvx=68)}
    new = file.read_bytes().decode()
    common = next((index for index, pair in enumerate(zip(text, new, strict=False)) if len(set(pair)) > 1), len(text))
    assert new.endswith(text[common:])
    assert "\r" not in text or new.count("\n") == new.count("\r\n")
    assert file.stat().st_mode & 0o777 == 0o600


def test_adding_replaces_an_empty_list_and_refuses_what_it_cannot_do_cleanly(file):
    file.write_text("devices: {}  # none yet\n")
    add_entry(file, "a", {"simulator": "qemu"})
    assert file.read_text() == "devices:   # none yet\n  a:\n    simulator: qemu\n"
    with pytest.raises(UsageError, match="has a device 'A' already"):
        add_entry(file, "A", {"simulator": "qemu"})
    file.write_text(CLEAN + "...\n")
    with pytest.raises(UsageError, match="yourself"):
        add_entry(file, "a", {"simulator": "qemu"})
    assert file.read_text() == CLEAN + "...\n"
