"""ECR repositories for a team's own images.

The AWS provider can neither leave a repository behind nor take up one that an earlier deploy
left. So the AWS CLI makes each one that is missing, and deletes only those that are not kept.
"""

import json

from blueprints.eks.account import partition
from blueprints.eks.blueprint import EksBlueprint
from generators.terraform.core.expressions import Expr, join
from generators.terraform.core.resources import Resources

_CREATE = """\
said=$(aws ecr create-repository --region "$REGION" --repository-name "$NAME" --tags "$TAGS" \\
  --image-scanning-configuration scanOnPush=true 2>&1) && exit
case $said in *RepositoryAlreadyExistsException*) ;; *) echo "$said" >&2; exit 1 ;; esac
"""
_DELETE = """\
[ "$KEEP" = false ] || exit 0
said=$(aws ecr delete-repository --region "$REGION" --repository-name "$NAME" --force 2>&1) && exit
case $said in *RepositoryNotFoundException*) ;; *) echo "$said" >&2; exit 1 ;; esac
"""


def add(resources: Resources, blueprint: EksBlueprint, account_id: Expr) -> None:
    region = blueprint.region
    domain = "amazonaws.com.cn" if partition(region) == "aws-cn" else "amazonaws.com"
    tags = json.dumps([{"Key": key, "Value": value} for key, value in blueprint.tags.items()])
    for repository in blueprint.repositories:
        name = f"{blueprint.name}-{repository.name}"
        create = {"command": _CREATE, "environment": {"REGION": region, "NAME": name, "TAGS": tags}}
        delete = {"command": _DELETE, "environment": Expr("self.input"), "when": "destroy"}
        resources.add(
            "terraform_data",
            f"repository_{repository.name}",
            input={"REGION": region, "NAME": name, "KEEP": json.dumps(repository.keep)},
            triggers_replace=[region, name],
            provisioner=[{"local-exec": {**step, "quiet": True}} for step in (create, delete)],
        )
        url = join(account_id, f".dkr.ecr.{region}.{domain}/{name}")
        resources.output(f"repository_{repository.name}", url, "Where to push your images.")
