"""Each option is declared once. The command line, the signatures, `help()` and type checkers all follow."""

import inspect
import pydoc
import re
from pathlib import Path

import pytest
from affstore_cli.main import main

from affstore import MultiStageClassifier, OptionError, Store

PYTHON_ONLY = {"self", "trusted", "parameters"}
METHODS = [name for name, member in vars(Store).items() if inspect.isfunction(member) and name[0] != "_"]


@pytest.mark.parametrize("name", main.commands)
def test_a_command_takes_what_its_method_takes(name):
    printing = {"file"} if name == "report" else {"output", "file", "yes"}
    flags = {parameter.name for parameter in main.commands[name].params} - printing
    assert flags == inspect.signature(getattr(Store, name)).parameters.keys() - PYTHON_ONLY


@pytest.mark.parametrize("name", METHODS)
def test_help_shows_every_option_with_its_type(name):
    method = getattr(Store, name)
    text = pydoc.render_doc(method, renderer=pydoc.plaintext)
    for parameter in list(inspect.signature(method).parameters.values())[1:]:
        assert parameter.kind != parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert parameter.kind != parameter.KEYWORD_ONLY or re.search(rf"^ +{parameter.name}: \w", text, re.M)


def test_the_estimator_takes_the_model_options_of_train():
    shown = main.commands["train"].params
    model_options = {option.name for option in shown if getattr(option, "heading", "") == "The model"}
    assert MultiStageClassifier().get_params().keys() - {"unlabelled"} == model_options - {"target"}
    with pytest.raises(OptionError, match=r"^k 900 is past"):
        MultiStageClassifier(k=900).fit([[0], [1]], [0, 1])


def test_a_type_checker_finds_a_wrong_name_or_value(tmp_path, monkeypatch):
    from mypy import api

    lines = [
        "import affstore",
        "store = affstore.Store()",
        "store.train('d', system=['a', 'b'], k=(5, 15), cv=3, scale='subject', track=False)",
        "store.ingest('x.csv', 'd', label=['arousal', 2], missing=-5, map={'a': 'b'}, units=0.5)",
        "store.train('d', componets=3)",
        "store.train('d', scale='subjects')",
        "store.predict('m@champion', 'x.csv', segments='yes')",
    ]
    monkeypatch.chdir(Path(__file__).parents[2])
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    quick = ["--no-site-packages", "--follow-imports=silent", "--cache-dir", str(tmp_path)]
    errors = api.run([*quick, str(script)])[0]
    assert sorted(set(re.findall(r"script\.py:(\d+): error", errors))) == ["5", "6", "7"]


def test_an_empty_list_of_sequences_removes_nothing(lab):
    assert lab.rm("d", sequence=[]).is_empty()
    assert len(lab.ls("d")) == 24
