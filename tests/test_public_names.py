"""The package shows only the names that it means to, and help() explains each."""

import inspect
import pydoc
import types

import ctensor as ct
from public_names import public_names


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
