"""The two ways in. Most command lines start no shell, and so never import the parser."""

from collections.abc import Mapping, Sequence

from clusterfit.launch.shell.commands import Command, Script
from clusterfit.launch.shell.words import Word, without_marks
from clusterfit.launch.shell.wrappers import shell_arguments, unwrap


def read_script(
    text: str, env: Mapping[str, Word] | None = None, *, line: int = 1, open_env: bool = False
) -> Script:
    """Read a script that starts on `line`, given its environment.

    A variable that nothing in sight sets is a gap. `${NAME:-x}` takes its default for such a
    variable, unless `open_env` says that more are set than `env` shows.
    """
    from clusterfit.launch.shell.reader import Shell

    shell = Shell.outermost(env or {}, open_env)
    shell.read(Word(without_marks(text), line, text))
    return shell.script()


def read_command(
    words: Sequence[Word], env: Mapping[str, Word] | None = None, *, open_env: bool = False
) -> Script:
    """Read a command line that no shell expands, and the script in it if it is `bash -c ...`."""
    env = env or {}
    if not words:
        return Script((), env)
    if shell_arguments(words) is None:
        words, given = unwrap(words, env)
        return Script((Command(tuple(words), given, open_env=open_env),), env)
    from clusterfit.launch.shell.reader import Shell

    shell = Shell.outermost(env, open_env)
    shell.start(words, env, None)
    return shell.script()
