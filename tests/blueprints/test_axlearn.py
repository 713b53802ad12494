import pytest

from blueprints.catalog.axlearn import fuji_config_fault, fuji_configs


def test_there_are_as_many_names_as_axlearn_has_golden_files():
    assert len(set(fuji_configs())) == 100


@pytest.mark.parametrize(
    "name",
    ["fuji-7B-v1", "fuji-8B-v3-tiktoken-flash-fp8-single-host", "fuji-test-v2", "gala-7B", ""],
)
def test_shipped_names_and_other_families_pass(name):
    assert fuji_config_fault(name) is None


@pytest.mark.parametrize(
    ("name", "reason", "nearest"),
    [
        ("fuji-7B", "version suffix", "fuji-7B-v1"),
        ("fuji-7B-single-host", "version suffix", "fuji-7B-v1-single-host"),
        ("fuji-8B", "version suffix", "fuji-8B-v3-tiktoken"),
        ("fuji-7b-v2", "no Fuji config", "fuji-7B-v2"),
        ("fuji_7B_v2", "no Fuji config", "fuji-7B-v2"),
        ("fuji-1B-v1", "no Fuji config", "fuji-1B-v3"),
        ("fuji-70B-v2-single-host", "no Fuji config", "fuji-70B-v2"),
        ("fuji-7B-v3-fp8-flash", "no Fuji config", "fuji-7B-v3-flash-fp8"),
    ],
)
def test_other_names_get_the_nearest_shipped_one(name, reason, nearest):
    fault = fuji_config_fault(name)
    assert reason in fault[0]
    assert fault[1] == nearest
