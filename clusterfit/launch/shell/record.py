"""What is noted while a script and its inner scripts are read."""

from clusterfit.launch.shell.commands import Command, FindFile, Mistake, Script
from clusterfit.launch.shell.scope import Scope
from clusterfit.launch.shell.words import Word

_CONTINUATION_FIX = "end the line above with a backslash, with no blank or comment after it"


class Record:
    """What a shell and its inner shells share."""

    def __init__(self, find_file: FindFile) -> None:
        self.find_file = find_file
        self.commands: list[Command] = []
        self.mistakes: list[Mistake] = []
        self.missing: list[Word] = []
        # Options that a missing backslash has made into commands of their own.
        self.strays: list[Command] = []
        # The first lines of the files that are being read.
        self.open_files: set[int] = set()
        self.written: dict[str, Word] = {}
        self.unread_line: int | None = None
        self.work = 0
        self.nesting = 0
        self.line = 0
        # An inner script may come from a variable with more lines than are left in the outer one.
        self.last_line: int | None = None

    def script(self, scope: Scope) -> Script:
        """`scope` is the outermost shell's."""
        strays = [_stray_option(each, is_last=each is self.commands[-1]) for each in self.strays]
        return Script(
            tuple(self.commands),
            scope.variables,
            self.unread_line,
            tuple(dict.fromkeys([*self.mistakes, *strays])),
            tuple(self.missing),
            scope.exported,
        )


def _stray_option(command: Command, *, is_last: bool) -> Mistake:
    """The shell goes on after a command that it cannot find, and ends as its last one does."""
    cause = "the shell takes an option for the name of a program"
    return Mistake(command.line, cause, _CONTINUATION_FIX, is_last and not command.conditional)
