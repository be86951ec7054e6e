"""The command is a thin layer over the functions."""

import inspect

import pytest

import faintmorph
from faintmorph.cli import app


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda command: command.callback.__name__)
def test_each_verb_is_a_function_with_the_same_options_and_defaults(command):
    function = getattr(faintmorph, command.callback.__name__)
    theirs = inspect.signature(function).parameters
    assert function.__doc__
    for name, option in inspect.signature(command.callback).parameters.items():
        if name != "copies" and option.default not in (None, option.empty):
            assert str(theirs[name].default) == str(option.default), name
        assert name in theirs or name == "copies"
