"""Reads shell scripts and command lines into simple commands, without ever running them."""

from clusterfit.launch.shell.commands import Command, Script
from clusterfit.launch.shell.sources import read_command, read_script
from clusterfit.launch.shell.words import Use, Word

__all__ = ["Command", "Script", "Use", "Word", "read_command", "read_script"]
