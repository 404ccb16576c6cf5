"""The public API shows and explains itself."""

import ast
import inspect
import pydoc
from itertools import pairwise

import pytest

import fairshift
from fairshift.methods import REGISTERED, find_method
from fairshift.rule_options import RuleOptions
from fairshift.settings import Options


def test_dir_and_help_show_every_public_name():
    assert dir(fairshift) == fairshift.__all__
    text = pydoc.plain(pydoc.render_doc(fairshift))
    assert all(f"class {name}(" in text or f"    {name}(" in text for name in fairshift.__all__)


@pytest.mark.parametrize("name", fairshift.__all__)
def test_every_public_name_has_a_docstring_of_its_own(name):
    (definition,) = ast.parse(inspect.getsource(getattr(fairshift, name))).body
    assert ast.get_docstring(definition)


def documented(kind):
    """The fields that a docstring follows, in a class or in one of its ancestors."""
    for owner in kind.__mro__[: kind.__mro__.index(Options)]:
        if issubclass(owner, Options):
            (definition,) = ast.parse(inspect.cleandoc("\n" + inspect.getsource(owner))).body
            for field, after in pairwise(definition.body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    yield field.target.id


@pytest.mark.parametrize("kind", [fairshift.Settings, RuleOptions, *map(find_method, REGISTERED)])
def test_every_setting_has_a_docstring(kind):
    assert kind.model_fields.keys() - set(documented(kind)) == set()
