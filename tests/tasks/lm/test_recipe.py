import pytest

from recurra.tasks.lm.options import LanguageModelOptions
from recurra.tasks.lm.recipe import choose_recipe


def test_more_time_buys_a_larger_and_more_regularised_network():
    short, long = (choose_recipe(LanguageModelOptions(), 1_000_000, 10_000, work) for work in (1e13, 4e14))
    assert short.shape.hidden < long.shape.hidden
    assert short.dropouts.output < long.dropouts.output


@pytest.mark.parametrize("operations", [None, 1e14])
def test_text_that_is_seen_once_needs_no_dropout(operations):
    recipe = choose_recipe(LanguageModelOptions(), 10**9, 50_000, operations)
    assert recipe.dropouts.output == recipe.dropouts.recurrent == 0
    assert recipe.shape.hidden >= 192
