import os
import re
from pathlib import Path

import click

from hexrig.cli import _options
from hexrig.cli._progress import showing_progress

_FILE = click.Path(dir_okay=False)


@click.group(invoke_without_command=True)
@_options.config
@click.pass_context
def command(context: click.Context, config: Path | None) -> None:
    """List the configured devices and the attached adb ones."""
    context.obj = config
    if context.invoked_subcommand:
        return
    from hexrig.devices.inventory import list_devices
    from hexrig.reports.terminal import figures_table, plain_console

    table = figures_table(["Name", "Where", "State", "Notes"], [])
    for row in list_devices(config):
        table.add_row(row.name or "-", row.place, row.state, row.note)
    plain_console().print(table)


@command.command()
@click.argument("name")
@click.option("--adb", "serial", metavar="SERIAL", help="A serial, or HOST:PORT.  [default: the only attached device]")
@click.option("--adb-server", metavar="HOST:PORT", help="The adb server, where it is not this computer's.")
@click.option("--ssh", "host", metavar="[USER@]HOST[:PORT]", help="A host, or a Host of ~/.ssh/config.")
@click.option("--key", type=_FILE, help="The private key for ssh.")
@click.option("--known-hosts", type=_FILE, help="The accepted host keys.  [default: ~/.ssh/known_hosts]")
@click.option("--jump", metavar="HOSTS", help="Jump hosts, as for ssh -J.")
@click.option("--password-env", metavar="VARIABLE", help="The variable that holds the ssh password.")
@click.option("--simulator", type=click.Choice(["qemu", "fastrpc", "hexagon-sim"], case_sensitive=False))
@click.option("--workdir", metavar="FOLDER", help="A folder on the device from which programs may run.")
@_options.config
@click.pass_obj
def add(outer_config: Path | None, /, name: str, config: Path | None, **given: str | None) -> None:
    """Probe a device and write its entry into the device file."""
    from hexrig.doctor.adding import add_device

    def settings(*names: str) -> dict[str, object]:
        return {name: value for name in names if (value := given[name])}

    for file in ("key", "known_hosts"):
        given[file] = (path := given[file]) and _portable(path)
    given["server"] = given["adb_server"]
    given["address"] = given.pop("serial") if re.search(r":\d+$", given["serial"] or "") else None
    given.setdefault("serial", None)
    ssh, adb = settings("host", "key", "known_hosts", "jump", "password_env"), settings("serial", "address", "server")
    reached = {"ssh": ssh} if ssh else {}
    if adb or not (ssh or given["simulator"]):
        reached["adb"] = adb
    with showing_progress():
        added = add_device(name, {**reached, **settings("simulator", "workdir")}, config or outer_config)
    click.echo(f"Added '{name}' to {added.path}: {added.about}.")
    if added.problem:
        click.echo(f"Only `-t arm` will run there for now. {added.problem}")
    click.echo(f"Check it with `hexrig doctor -d {name}`.")


def _portable(path: str) -> str:
    """An entry is read from any folder, and often by colleagues."""
    whole = Path(os.path.abspath(os.path.expanduser(path)))
    return f"~/{whole.relative_to(Path.home())}" if whole.is_relative_to(Path.home()) else str(whole)


@command.command()
def schema() -> None:
    """Print the device file's JSON Schema, for editors."""
    import json

    from hexrig.config.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
