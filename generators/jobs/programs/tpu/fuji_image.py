"""AXLearn has no public image, so the stack has a repository and a script that fills it."""

from pathlib import Path

from blueprints.examples.fuji import IMAGE_TAG, UNBUILT_IMAGE, AxlearnFuji, image_repository
from blueprints.gke.blueprint import TpuBlueprint
from blueprints.resolved.cluster import Cluster
from generators.jobs.files import Bundle, Step, render
from generators.jobs.programs.fuji import dockerfile

_TEMPLATE = Path(__file__).parent / "templates" / "image.sh.j2"


def address(blueprint: TpuBlueprint, cluster: Cluster) -> str:
    """Where the script pushes to, or a placeholder while the project is not known."""
    if not blueprint.project:
        return UNBUILT_IMAGE
    # Artifact Registry writes the project example.com:lab as example.com/lab.
    return _in_project(blueprint, cluster, blueprint.project.replace(":", "/"))


def _in_project(blueprint: TpuBlueprint, cluster: Cluster, project: str) -> str:
    repository = f"{blueprint.region}-docker.pkg.dev/{project}/{image_repository(cluster)}"
    return f"{repository}/axlearn:{IMAGE_TAG}"


def bundle(blueprint: TpuBlueprint, cluster: Cluster) -> Bundle:
    jobs = (placement.job for placement in cluster.jobs)
    waiting = [job.name for job in jobs if isinstance(job, AxlearnFuji) and job.builds_image]
    if not waiting:
        return Bundle({})
    from_environment = _in_project(blueprint, cluster, "${GOOGLE_PROJECT/://}")
    script = render(
        _TEMPLATE,
        image=address(blueprint, cluster) if blueprint.project else from_environment,
        unbuilt=None if blueprint.project else UNBUILT_IMAGE,
        files=[f"{name}.yaml" for name in waiting],
    )
    text = (
        f"Do this once before you apply {', '.join(waiting)}: AXLearn has no public image. It "
        "needs Docker. Give it a folder to put your own config modules into the image."
    )
    if not blueprint.project:
        text += (
            " The script also writes the image's address into the job's file, which the next "
            "synthesis undoes. Set `project` in the blueprint to have the address there for good."
        )
    files = {
        "axlearn/Dockerfile": dockerfile("tpu", blueprint.image_mirror),
        "axlearn/image.sh": script,
    }
    return Bundle(
        files, [Step("Build the AXLearn image", text, ["./axlearn/image.sh"], first=True)]
    )
