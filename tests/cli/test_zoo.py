import json
from dataclasses import asdict

from gluonseg.cli import main
from gluonseg.model_zoo import get_model_list
from gluonseg.model_zoo.pretrained.cards import get_cards


def test_json_has_every_field_of_every_card(capsys):
    assert main(["zoo", "--json"]) == 0
    cards = {card["name"]: card for card in json.loads(capsys.readouterr().out)}
    assert cards == {name: asdict(card) for name, card in get_cards().items()}


def test_the_table_lists_every_name(capsys):
    assert main(["zoo"]) == 0
    table = capsys.readouterr().out
    assert all(name in table for name in get_model_list())
