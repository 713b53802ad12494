"""The faults that only sbatch scripts can have."""

from clusterfit.findings import Rule

_SBATCH = "https://slurm.schedmd.com/sbatch.html"
_STREAMING_868 = "https://github.com/mosaicml/streaming/issues/868"

DIRECTIVE_INVALID = Rule(
    "directive-invalid",
    "sbatch refuses the script's first line or one of its `#SBATCH` lines.",
    "Write the option and its value in a form that sbatch reads.",
    _SBATCH,
)
DIRECTIVE_IGNORED = Rule(
    "directive-ignored",
    "An `#SBATCH` line is indented or follows a command, so sbatch takes it for a comment.",
    "Move it to the start of a line above the first command, or write `##SBATCH`.",
    _SBATCH,
)
PARTITION_MISSING = Rule(
    "partition-missing",
    "An sbatch script names a partition that the site does not have.",
    "Name one of the site's partitions, or add this one to the blueprint.",
    _SBATCH,
)
CONSTRAINT_UNMATCHED = Rule(
    "constraint-unmatched",
    "`--constraint` asks for features that no node of the partition has, so sbatch refuses it.",
    "Ask for features that the partition has, or use another partition.",
    _SBATCH,
)
TIME_TOO_LONG = Rule(
    "time-too-long",
    "An sbatch script asks for more time than its partition gives. Slurm refuses such a job or, "
    "by default, accepts it and never starts it.",
    "Ask for the partition's limit or less, and resume from a checkpoint.",
    _SBATCH,
)
THREADS_OVERSUBSCRIBED = Rule(
    "threads-oversubscribed",
    "In an sbatch script, a node's ranks times their threads are more than the job's CPUs there.",
    "Set `OMP_NUM_THREADS` to the CPUs divided by the ranks.",
    _STREAMING_868,
)
VARIABLE_UNSET = Rule(
    "variable-unset",
    "In an sbatch script, a launcher's option is followed by an unquoted variable that the script "
    "never sets. If it is empty, the launcher takes the next option for the value.",
    'Set the variable, or write `"${NAME:?}"`.',
    "https://www.gnu.org/software/bash/manual/html_node/Word-Splitting.html",
)
CACHE_NOT_BOUND = Rule(
    "cache-not-bound",
    "A cache is on a node's own disk, but Apptainer does not bind that path into the container.",
    "Add `--bind` with the cache's folder.",
    "https://apptainer.org/docs/user/main/bind_paths_and_mounts.html",
)
RDMA_DEVICE_MISSING = Rule(
    "rdma-device-missing",
    "`NCCL_IB_HCA` or `UCX_NET_DEVICES` names RDMA devices that the nodes lack. It is an error "
    "where that leaves a job of several nodes with none.",
    "Name the partition's `rdma_devices`.",
    "https://docs.nvidia.com/deeplearning/nccl/user-guide/docs/env.html",
)
REMOVAL_UNGUARDED = Rule(
    "removal-unguarded",
    "A recursive `rm` uses a variable that may be empty or may split, or removes a folder that "
    "other jobs use.",
    'Write `"${NAME:?}"`, and remove only a folder of the job\'s own.',
    _STREAMING_868,
)

RULES = (
    DIRECTIVE_INVALID,
    DIRECTIVE_IGNORED,
    PARTITION_MISSING,
    CONSTRAINT_UNMATCHED,
    TIME_TOO_LONG,
    THREADS_OVERSUBSCRIBED,
    VARIABLE_UNSET,
    CACHE_NOT_BOUND,
    RDMA_DEVICE_MISSING,
    REMOVAL_UNGUARDED,
)
