import msgspec
import pytest

from hyperwatch.config import Config, load_config
from hyperwatch.errors import ConfigError


@pytest.fixture
def toml(tmp_path):
    def write(text):
        path = tmp_path / "hyperwatch.toml"
        path.write_text(text, encoding="utf-8")
        return path

    return write


def test_nothing_needs_to_be_set():
    assert load_config() == Config()


def test_flags_beat_the_environment_which_beats_the_file(toml, monkeypatch):
    path = toml("[costs]\nmiss = 20\nfalse_alarm = 2\n[model]\nseed = 1")
    monkeypatch.setenv("HYPERWATCH_COSTS_MISS", "30")
    monkeypatch.setenv("HYPERWATCH_COSTS_FALSE_ALARM", "3.5")
    config = load_config(path, {"costs.miss": 40, "costs.false_alarm": None})
    assert (config.costs.miss, config.costs.false_alarm, config.model.seed) == (40, 3.5, 1)


def test_a_variable_is_read_as_the_type_of_its_setting(monkeypatch):
    monkeypatch.setenv("HYPERWATCH_INPUT_ENCODING", "1252")
    monkeypatch.setenv("HYPERWATCH_MODEL_WINDOW", "2048")
    config = load_config()
    assert (config.input.encoding, config.model.window) == ("1252", 2048)


def test_a_file_saved_on_windows_is_read(toml):
    assert load_config(toml("\ufeff[costs]\r\nmiss = 20\r\n")).costs.miss == 20


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[costs]\nmis = 3", r"unknown setting costs\.mis; did you mean miss\?"),
        ("[cost]\nmiss = 3", "cost is not a section"),
        ("costs = 3", "costs is not a section"),
        ("[costs]\nmiss = -1", r"hyperwatch\.toml: costs\.miss: the cost of a miss must be over 0"),
        ("[costs]\nmiss = nan", r"costs\.miss"),
        ("[costs]\nmiss = 'ten'", r"costs\.miss is 'ten', not a number or a range"),
        ("[costs]\nfalse_alarm = 'ten'", r"costs\.false_alarm: Expected `float`, got `str`"),
        ("[costs]\nmiss = '5-50'", r"a range such as 5\.\.50"),
        ("[costs]\nmiss = '5...50'", r"a range such as 5\.\.50"),
        ("[costs]\nmiss = [50, 5]", "from 50 down to 5: give the lower end first"),
        ("[costs]\nmiss = [0, 5]", r"costs\.miss: the cost of a miss must be over 0"),
        ("[costs]\nmiss = [1, 2, 3]", r"costs\.miss: Expected `array` of length 2"),
        ("[costs]\nf_beta = 3", r"costs\.f_beta: Expected `float` <= 2"),
        ("[[attention.assets]]\nname = 'a'\nentity = 'a'\nmiss = [9, 2]", "lower end first"),
        ("[input]\ntimezone = 'Mars'", r"input\.timezone"),
        ("[costs\n", "not TOML.*line 1"),
    ],
)
def test_a_mistake_in_the_file_is_named(toml, text, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_config(toml(text))


@pytest.mark.parametrize("name", ["HYPERWATCH_COSTS_MIS", "HYPERWATCH_COSTS_MISS"])
def test_a_mistake_in_the_environment_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "ten")
    with pytest.raises(ConfigError, match=f"{name}: "):
        load_config()


def test_the_variables_that_kubernetes_sets_for_services_are_left_alone(monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "KAFKA_SERVICE_PORT", "KAFKA_PORT_9092_TCP_ADDR"):
        monkeypatch.setenv(f"HYPERWATCH_{name}", "9092")
    assert load_config() == Config()


def test_every_setting_is_in_the_manual(pytestconfig):
    page = (pytestconfig.rootpath / "docs/configuration.md").read_text(encoding="utf-8")
    for section in msgspec.structs.fields(Config):
        text = page.split(f"## `[{section.name}]`")[1].split("\n## ")[0]
        for key in msgspec.structs.fields(section.type):
            assert f"`{key.encode_name}`" in text, f"{section.name}.{key.encode_name}"


@pytest.mark.parametrize("text", ["5..50", "5.0 .. 5e1", "[5, 50]"])
def test_a_range_of_costs_can_come_from_the_environment(text, monkeypatch):
    monkeypatch.setenv("HYPERWATCH_COSTS_MISS", text)
    monkeypatch.setenv("HYPERWATCH_COSTS_F_BETA", "1")
    costs = load_config().costs
    assert (costs.miss, costs.mean_miss, costs.f_beta) == ((5, 50), 27.5, 1)


def test_a_models_path_starts_at_the_config_file(toml):
    path = toml("[daemon]\nmodel = 'taught.model'")
    assert load_config(path).daemon.model == str(path.with_name("taught.model"))
