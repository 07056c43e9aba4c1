import argparse

from agentlab.cli.command import Commands, Result, add_command
from agentlab.errors import RunError


def register(commands: Commands) -> None:
    parser = add_command(commands, "devices", "list Android phones and what is wrong with them, or check one", run)
    parser.add_argument("--adb-port", type=int, metavar="P", help="default: ANDROID_ADB_SERVER_PORT, or else 5037")
    parser.add_argument("--check", metavar="SERIAL", help="try each action on this phone, harmlessly")


def run(args: argparse.Namespace) -> Result:
    return list_devices(args.adb_port) if args.check is None else check_device(args.check, args.adb_port)


def list_devices(adb_port: int | None) -> Result:
    from agentlab.emulator.android.discovery import NO_PHONE, adb_server, list_phones

    try:
        phones = list_phones(adb_port)
        problem = "" if phones else NO_PHONE
    except RunError as error:
        phones, problem = [], str(error)
    value = {"server": str(adb_server(adb_port)), "problem": problem, "devices": [p._asdict() for p in phones]}
    text = problem or _table([(phone.serial, phone.model, phone.problem or "ready") for phone in phones])
    return Result(value, text, failed=all(phone.problem for phone in phones))


def check_device(serial: str, adb_port: int | None) -> Result:
    from agentlab.emulator.android import check_phone

    findings = check_phone(serial, adb_port)
    value = {"serial": serial, "checks": [finding._asdict() for finding in findings]}
    return Result(value, _table([*findings]), failed=any(finding.outcome == "failed" for finding in findings))


def _table(rows: list[tuple[str, str, str]]) -> str:
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{a:<{first}}  {b:<{second}}  {c}" for a, b, c in rows)
