import re

import pytest

import sporec as ms
from compatibility import document, lines, names
from sporec import _lacking, _paths


def test_the_page_is_current():
    assert document.PAGE.read_text() == document.page(), "run test/compatibility/document.py"


def test_nothing_that_exists_is_listed_as_lacking():
    for path in [*names.MODULES, *names.CLASSES]:
        both = {*document.having(path)} & {*_lacking.listed().get(document.full(path), ())}
        assert not both, "run test/compatibility/document.py --lacking"


@pytest.mark.parametrize("path", document.COMPARED)
def test_each_op_and_layer_has_a_case(path):
    text = " ".join(case.ours for family in lines.families() for case in lines.read(family))
    text += " ".join(source.read_text() for source in lines.FOLDER.glob("*.py"))
    used = set(re.findall(document.COMPARED[path] + r"\.(\w+)", text))
    used |= set(re.findall(r'written\(.*?"(\w+)"', text)) if path == "Tensor" else set()
    assert sorted(set(document.having(path)) - used - document.not_compared()) == []


@pytest.mark.parametrize("path", _paths._targets())
def test_a_deep_path_imports(path):
    assert __import__(path, fromlist=["*"]).__all__


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: ms.ops.fft, "ops.fft"),
        (lambda: ms.Tensor([1.0]).data_ptr(), "Tensor.data_ptr"),
        (lambda: ms.nn.Cell().set_boost, "Cell.set_boost"),
        (lambda: ms.rewrite.SymbolTree, "rewrite.SymbolTree"),
    ],
)
def test_a_lacking_name_says_so(use, name):
    with pytest.raises(AttributeError, match=f"sporec lacks {name};"):
        use()


def test_an_imported_lacking_name_fails_at_its_first_use():
    from sporec.rewrite import SymbolTree

    assert not isinstance(ms.Tensor(1), SymbolTree)
    for use in (SymbolTree, lambda: SymbolTree.create, lambda: bool(SymbolTree)):
        with pytest.raises((NotImplementedError, AttributeError), match="sporec lacks rewrite"):
            use()
    with pytest.raises(NotImplementedError, match="sporec lacks rewrite"):

        class Mine(SymbolTree): ...


def test_a_name_that_mindspore_lacks_too_fails_to_import():
    with pytest.raises(ImportError, match="Tnsor"):
        from sporec import Tnsor  # noqa: F401
