import pytest

from tests.rig.terraform import Terraform


def test_a_plan_tells_an_update_from_a_replacement(tmp_path):
    def stack(value):
        resources = {"kept": {"input": value}, "remade": {"triggers_replace": value}, "idle": {}}
        return {"resource": {"terraform_data": resources}}

    terraform = Terraform(tmp_path).write(stack(1)).init()
    terraform.apply()
    assert terraform.write(stack(2)).plan().changes == {
        "terraform_data.kept": "update",
        "terraform_data.remade": "replace",
    }


@pytest.mark.parametrize("program", ["terraform", "tofu"])
def test_the_real_provider_refuses_an_unknown_attribute(tmp_path, program):
    release = {"name": "a", "chart": "a", "colour": "red"}
    terraform = Terraform(tmp_path, program).write({"resource": {"helm_release": {"a": release}}})
    with pytest.raises(AssertionError, match="colour"):
        terraform.init().validate()
