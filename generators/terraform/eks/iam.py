"""The roles of the control plane, of nodes, and of add-ons' pods."""

from collections.abc import Mapping, Sequence

from blueprints.eks.account import partition
from blueprints.eks.blueprint import EksBlueprint, Role
from generators.terraform.core.expressions import Expr, call, jsonencode
from generators.terraform.core.resources import Resource, Resources

Statement = Mapping[str, object]


class Iam:
    def __init__(self, resources: Resources, blueprint: EksBlueprint) -> None:
        self._resources = resources
        self._blueprint = blueprint
        self.arn_prefix = f"arn:{partition(blueprint.region)}"
        self.roles: dict[str, Resource] = {}

    def service_role(self, name: Role, service: str, policies: Sequence[str]) -> Resource:
        """Makes a role with AWS's own policies. It has them once the returned block exists."""
        role = self._role(name, {"Action": "sts:AssumeRole", "Principal": {"Service": service}})
        return self._resources.add(
            "aws_iam_role_policy_attachment",
            name,
            for_each=call("toset", policies),
            role=role["name"],
            policy_arn=Expr(f'"{self.arn_prefix}:iam::aws:policy/${{each.key}}"'),
        )

    def pod_role(
        self, name: Role, cluster: Resource, account: str, statements: Sequence[Statement]
    ) -> Resource:
        """Makes a role for one service account in kube-system. Pods that are made after the
        returned block get it through Pod Identity."""
        only = {
            "aws:RequestTag/eks-cluster-arn": cluster["arn"],
            "aws:RequestTag/kubernetes-namespace": "kube-system",
            "aws:RequestTag/kubernetes-service-account": account,
        }
        trust = {
            "Action": ["sts:AssumeRole", "sts:TagSession"],
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Condition": {"StringEquals": only},
        }
        role = self._role(name, trust)
        policy = self._resources.add(
            "aws_iam_role_policy", name, name=name, role=role["name"], policy=_allowing(*statements)
        )
        return self._resources.add(
            "aws_eks_pod_identity_association",
            name,
            after=[policy],
            cluster_name=cluster["id"],
            namespace="kube-system",
            service_account=account,
            role_arn=role["arn"],
        )

    def _role(self, name: Role, trust: Statement) -> Resource:
        self.roles[name] = self._resources.add(
            "aws_iam_role",
            name,
            name=self._blueprint.role_name(name),
            assume_role_policy=_allowing(trust),
            permissions_boundary=self._blueprint.permissions_boundary,
        )
        return self.roles[name]


def _allowing(*statements: Statement) -> str | Expr:
    allowed = [{"Effect": "Allow", **statement} for statement in statements]
    return jsonencode({"Version": "2012-10-17", "Statement": allowed})
