"""The emulated AWS account."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from moto.autoscaling.models import FakeAutoScalingGroup

from tests.rig.aws import Aws


@pytest.mark.thorough
def test_writes_at_the_same_time_are_all_kept(monkeypatch):
    """Terraform writes a group's tags in parallel, and moto copies the list to add each one."""
    tags = FakeAutoScalingGroup.tags

    def write_slowly(group, value):
        time.sleep(0.05)
        tags.fset(group, value)

    monkeypatch.setattr(FakeAutoScalingGroup, "tags", tags.setter(write_slowly))
    with Aws(kube=None) as aws:
        groups = aws.client("autoscaling", "us-west-2")
        groups.create_launch_configuration(
            LaunchConfigurationName="pool", ImageId="ami-12345678", InstanceType="m5.large"
        )
        groups.create_auto_scaling_group(
            AutoScalingGroupName="pool",
            LaunchConfigurationName="pool",
            AvailabilityZones=["us-west-2a"],
            MinSize=0,
            MaxSize=0,
        )

        def tag(key):
            groups.create_or_update_tags(Tags=[{"ResourceId": "pool", "Key": key, "Value": "1"}])

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(tag, "abcdefgh"))
        assert {one["Key"] for one in groups.describe_tags()["Tags"]} == set("abcdefgh")
