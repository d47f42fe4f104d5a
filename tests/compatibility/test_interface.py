"""The public names and their signatures.

interface.txt may gain a line, and a line may gain an optional parameter at its end. Any other
change to it breaks someone's program.
"""

import enum
import inspect
import pydoc
import types
from pathlib import Path

import ctensor as ct
from public_names import public_names

PINNED = Path(__file__).with_name("interface.txt")


def describe(name, member):
    if isinstance(member, enum.Enum):
        return f"{name} = {member.value}"
    if not callable(member) or isinstance(member, enum.EnumType):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def test_names_and_signatures_are_the_pinned_ones():
    actual = {describe(name, member) for name, member in public_names()}
    pinned = set(PINNED.read_text().splitlines())
    assert sorted(pinned - actual) == [], "these were removed or changed"
    assert sorted(actual - pinned) == [], "add these to interface.txt, or make them private"


def test_the_package_has_no_public_name_by_accident():
    hidden = ("_", "@")  # pytest adds names with an @ to the modules of a plugin's distribution
    assert {name for name in dir(ct) if not name.startswith(hidden)} == {
        name.split(".")[1] for name, _ in public_names()
    }


def test_help_explains_every_name():
    names = dict(public_names())
    for name, member in names.items():
        owner = names.get(name.rpartition(".")[0])
        is_field = inspect.isclass(owner) and not callable(member)
        if is_field and not isinstance(member, property | types.GetSetDescriptorType):
            continue  # its class explains it
        summary = (member.__doc__ or "").partition("\n")[0]
        assert summary, f"{name} has no docstring"
        assert summary in pydoc.render_doc(member, renderer=pydoc.plaintext), name
