"""Every public name of the package."""

import inspect

import ctensor as ct


def _is_public(name):
    return not name.startswith("_") or name == "__call__"


def _members(module):
    submodules = [
        name
        for name in filter(_is_public, dir(module))
        if getattr(getattr(module, name), "__name__", None) == f"{module.__name__}.{name}"
    ]
    return sorted({*module.__all__, *submodules})


def public_names(owner=ct, path="ct"):
    """Yield (dotted name, object) for modules, what they export, and the members of classes."""
    if inspect.ismodule(owner):
        names = _members(owner)
    else:
        names = sorted(filter(_is_public, vars(owner))) if inspect.isclass(owner) else []
    for name in names:
        member = getattr(owner, name)
        yield f"{path}.{name}", member
        yield from public_names(member, f"{path}.{name}")
