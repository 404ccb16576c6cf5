"""No command keeps the last of two values and drops the first."""

import pytest
import typer

from fairshift.cli.main import app


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


def test_every_command_refuses_a_repeated_flag(cli):
    tried = set()
    for words, command in commands(typer.main.get_command(app)):
        flags = [p for p in command.params if p.param_type_name == "option" and not p.multiple]
        for flag in flags[:1] + flags[-1:]:
            once = flag.opts[:1] if flag.is_flag else [flag.opts[0], "1"]
            assert "takes one value, and was given 2 times" in cli(*words, *once, *once).err
            tried.add(words)
    assert {("deploy", "up"), ("data", "fetch"), ("data", "manifest"), ("train",)} <= tried


@pytest.mark.parametrize(
    "flags",
    [["--set", "rounds=2", "--set", "rounds=3"], ["--set", "rounds=3", "--rounds", 2]],
)
def test_a_setting_with_two_values_is_refused(cli, flags):
    result = cli("train", *flags)
    assert (result.status, "rounds was given twice, as 2 and as 3" in result.err) == (2, True)
