import pytest

from goso_bench import GosoError
from goso_models.settings import resolve_settings
from goso_models.training.optimiser import learning_rate


def test_the_default_is_the_papers_recipe():
    settings = resolve_settings("sea")
    assert (settings.head, settings.epochs, settings.batch_size, settings.stages) == ("paper", 10, 512, (1, 2, 3, 4))
    rates = [learning_rate(settings, step, 100) for step in range(1000)]
    assert [rates[step] for step in (0, 49, 99, 549, 999)] == pytest.approx([5e-6, 2.5e-4, 5e-4, 2.55e-4, 1e-5])


def test_options_win_over_the_file_and_the_file_over_the_recipe(tmp_path):
    text = 'recipe = "small"\nEpochs = 3\nbatch-size = "32"\nstages = [4, 3]\n[options]\na = 1\nb = 2\n'
    (tmp_path / "c.toml").write_text(text, "utf-8-sig", newline="\r\n")
    settings = resolve_settings("sea", None, tmp_path / "c.toml", {"epochs": 7.0, "seed": None, "options": {"b": 3}})
    assert (settings.head, settings.batch_size, settings.epochs, settings.stages) == ("lite", 32, 7, (3, 4))
    assert settings.options == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "Did you mean epochs"),
        ("epochs = 0", "epochs"),
        ("epochs = 2.5", "epochs"),
        ("learning_rate = nan", "learning_rate"),
        ("stages = [5]", "stages"),
        ("stages = []", "stages"),
        ("options = 3", "options"),
        ('recipe = "tiny"', "'paper', 'small'"),
        ("epochs: 3", "not valid TOML"),
        ("seed = 1\nepochs =\xa03", r"line 2.*'epochs =\\xa03'"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (2 << 20), "larger than"),
        ("epochs = 3\nEpochs = 4", "both 'epochs' and 'Epochs'"),
        ("batch-size = 3\nbatch_size = 4", "one setting"),
        ("\n" + "a." * 400_000 + "a = 1", "more than 16 parts in line 2"),
        ("[" + "'a.' . " * 16 + "a]", "more than 16 parts"),
        ("options = {" + '"\\"".' * 16 + "a = 1}", "more than 16 parts"),
        ("options." * 15 + "a = 1\nb = '" + '\\" ' * 300_000 + "'", "'b' is not a setting"),
        ("# caf\udce9", "not in UTF-8"),
    ],
    ids=range(19),
)
def test_a_wrong_setting_is_named(text, message, tmp_path):
    (tmp_path / "c.toml").write_text(text, "utf-8", "surrogateescape")
    with pytest.raises(GosoError, match=message):
        resolve_settings(
            "sea", config=tmp_path / "c.toml", changes={"options": {"a": 1}} if text == "options = 3" else {}
        )
