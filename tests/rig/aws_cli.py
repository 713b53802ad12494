"""Stands in for the `aws` commands that a deploy runs."""

import argparse
import json
import os
import sys
from urllib.request import urlopen


def get_token(options):
    url = f"{os.environ['AWS_ENDPOINT_URL']}/rig/token/{options.cluster_name}"
    with urlopen(url) as answer:
        token = answer.read().decode()
    version = "client.authentication.k8s.io/v1beta1"
    return {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}


def call(service, operation, options, **parameters):
    import botocore.exceptions
    import botocore.session

    client = botocore.session.get_session().create_client(service, options.region)
    try:
        return getattr(client, operation)(**parameters)
    except botocore.exceptions.ClientError as error:
        sys.exit(str(error))


def describe_file_systems(options):
    import jmespath

    found = call("fsx", "describe_file_systems", options, FileSystemIds=[options.file_system_ids])
    return jmespath.search(options.query, found)


def create_repository(options):
    name, tags = options.repository_name, json.loads(options.tags)
    return call("ecr", "create_repository", options, repositoryName=name, tags=tags)


def delete_repository(options):
    name = options.repository_name
    return call("ecr", "delete_repository", options, repositoryName=name, force=options.force)


COMMANDS = {
    "eks get-token": get_token,
    "fsx describe-file-systems": describe_file_systems,
    "ecr create-repository": create_repository,
    "ecr delete-repository": delete_repository,
}
FLAGS = (
    "--region --output --cluster-name --file-system-ids --query --repository-name --tags "
    "--image-scanning-configuration"
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in FLAGS.split():
        parser.add_argument(flag)
    parser.add_argument("--force", action="store_true")
    answer = COMMANDS[" ".join(sys.argv[1:3])](parser.parse_args(sys.argv[3:]))
    print(json.dumps(answer, default=str))
