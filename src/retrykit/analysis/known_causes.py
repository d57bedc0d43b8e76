"""The causes that are known by their wording, each with its remedy.

A remedy's first line says what to do and where; a second line is the text to paste there.
"""

from typing import NamedTuple


class Known(NamedTuple):
    error_class: str
    pattern: str  # searched for in the error, whatever the case; its group, if any, is `{what}`
    name: str
    remedy: str

    @property
    def of_a_program(self) -> bool:
        """Whether it names a program, so that only calls of that program can meet it."""
        return self.name.startswith(("{program}", "git", "gh ", "sudo")) or "{what}" in self.name


def _note(line: str) -> str:
    return f"Add to {{notes}}:\n{line}"


_USE_ABSOLUTE_PATHS = (
    "The shell may be in another folder. Use absolute paths that you have seen, in `cd` too."
)
_SHELL_SAYS = r"^(?:\S*sh(?:\.exe)?|\(eval\))(?:: (?:eval|-c|line \d+|\d+)|:\d+)*: "

# The first that matches decides.
KNOWN = (
    Known(
        "stale_read",
        "has not been read|must (?:first )?read",
        "File changed without being read first",
        _note(
            "Open a file with Read before you edit or overwrite it, even if a search has shown you a part."
        ),
    ),
    Known(
        "stale_read",
        "modified since|changed since|unexpectedly modified",
        "File changed on disk since it was read",
        _note("After a formatter, a script or git has changed a file, Read it again before you edit it."),
    ),
    Known(
        "edit_mismatch",
        r"\A.*(?:\d+ (?:matches|occurrences)|multiple occurrences)",
        "Text to replace occurs more than once",
        _note("Give an edit enough surrounding lines to match in one place only, or set `replace_all`."),
    ),
    Known(
        "edit_mismatch",
        r"\A.*(?:not found|did not appear|(?:failed to|could not) find)",
        "Text to replace is not in the file",
        _note("Read the lines just before you edit them, and copy them exactly, tabs and spaces included."),
    ),
    Known(
        "too_large",
        r"\Afile content .*exceeds",
        "File too large to read whole",
        _note("Search a long file first, then Read only that part, with `offset` and `limit`."),
    ),
    Known(
        "invalid_input",
        r"\Aeisdir\b",
        "Folder read as a file",
        _note("Read opens only files. List a folder with `ls` or Glob."),
    ),
    Known(
        "not_found",
        rf"command not found: (\S+)|(?<!\S)(\S+): command not found$|{_SHELL_SAYS}(\S+): not found$"
        r"|^(?:\S*env|xargs): \W?([\w.-]+)\W?: no such file"
        r"""|'([^\s']+)' is not recognized as|\bcommand "(\S+)" not found""",
        "Program not found: {what}",
        "Install {what} where the agent runs, or add to {notes}:\n{what} is not on the PATH here.",
    ),
    Known(
        "not_found",
        r"no module named '?(\w+)|cannot find (?:module|package) '([\w@][\w@/-]+)'",
        "Module not found: {what}",
        "Install the package that provides {what} in the environment that {program} uses, "
        "or add to {notes}:\n{program} cannot import {what} here.",
    ),
    Known(
        "not_found",
        r'missing script: "?([\w:-]+)',
        "Package script does not exist: {what}",
        "Add a {what} script to package.json, or add to {notes}:\nThere is no {what} script.",
    ),
    Known(
        "not_found",
        f"{_SHELL_SAYS}no matches found: ",
        "zsh stops at a pattern that matches no file",
        "Add to ~/.zshrc, so that such a pattern is passed on as it is in bash:\nsetopt no_nomatch",
    ),
    Known(
        "command_failed",
        f"{_SHELL_SAYS}=+ not found",
        "zsh takes a word that starts with = for a program",
        _note("The shell is zsh: quote any word that starts with `=`, as in `echo '==='`."),
    ),
    Known(
        "command_failed",
        "has no upstream branch",
        "git push of a branch with no upstream",
        "Run once on each machine:\ngit config --global push.autoSetupRemote true",
    ),
    Known(
        "command_failed",
        r"failed to write commit object|gpg failed to sign",
        "git cannot sign a commit",
        "Unlock the signing key before the agent starts, or give the agent a key that needs no prompt.",
    ),
    Known(
        "command_failed",
        r"index\.lock': file exists",
        "git's index is locked by another process",
        _note("Run one git command at a time. If `index.lock` exists, wait a moment and try again."),
    ),
    Known(
        "command_failed",
        r"paths are ignored by one of your \.gitignore",
        "git add of an ignored path",
        _note("Stage only paths that `git status --short` lists; the others are ignored on purpose."),
    ),
    Known(
        "command_failed",
        r"^sudo: .*(?:password|terminal) is required",
        "sudo needs a password",
        _note("`sudo` cannot ask for a password here. Ask me to run such a command."),
    ),
    Known(
        "transient",
        r"^command timed out",
        "{program} runs past the shell's time limit",
        _note("{program} can outlast the shell's time limit: run it in the background, or allow it longer."),
    ),
    Known(
        "transient",
        "is still in progress; logs will be",
        "gh asked for the log of an unfinished run",
        _note("Wait for a run with `gh run watch` before you ask for its log."),
    ),
    Known(
        "command_failed",
        r"\Aexit code 8\b(?s:.*)\tpending\t",
        "gh asked for checks that are still running",
        _note("Wait for checks with `gh pr checks --watch`. Exit code 8 only means that some are pending."),
    ),
    Known(
        "blocked",
        r"\Ablocked: (?:standalone )?sleep",
        "sleep refused as a way to wait",
        _note("Do not wait with `sleep`. Run the command in the background, or use its own `--watch`."),
    ),
    Known(
        "blocked",
        r"\A.*auto mode cannot determine",
        "Auto mode's safety check was unavailable",
        _note("When auto mode cannot check a call, do other work first and then try that call once more."),
    ),
    Known(
        "blocked",
        r"\A.*was blocked\. for security.*working director",
        "{program} refused outside the working folders",
        "If the agent should work in that folder, add it to `permissions.additionalDirectories` in "
        ".claude/settings.local.json. Otherwise add to {notes}:\nKeep {program} inside the project.",
    ),
    Known(
        "blocked",
        r"\Apermission to (?:use|read|edit) (?s:.*)\bdenied",
        "{program} is denied by the permission settings",
        "If that is intended, spare the agent the attempt. Add to {notes}:\n"
        "The permissions here deny some uses of {program}. Do not retry or work around that: ask me.",
    ),
    Known(
        "blocked",
        r"\A.*denied by the .*auto mode classifier",
        "{program} refused by auto mode",
        _note("Use {program} only for what I have asked for in so many words. Otherwise ask me first."),
    ),
    Known(
        "command_failed",
        rf"{_SHELL_SAYS}(?:parse error|unmatched|syntax error near|unexpected eof)",
        "Shell cannot parse a command's quotes or brackets",
        _note("Put patterns in single quotes, and pass longer code or text in a quoted here-document."),
    ),
    Known(
        "command_failed",
        "not a git repository|does not contain main module",
        "Command run outside its project's folder",
        _note(_USE_ABSOLUTE_PATHS),
    ),
    Known(
        "invalid_input",
        "regex parse error",
        "{program} given a pattern that ripgrep cannot parse",
        _note("Search patterns are ripgrep's: escape `(`, `[` and `{{`, and use no look-around."),
    ),
    Known(
        "command_failed",
        "^unknown json field",
        "gh asked for a JSON field that it lacks",
        _note("Do not guess the fields of `gh --json`: given no field, it lists them."),
    ),
)

# These are told from the command as well as the error.
NO_PATH = Known(
    "not_found",
    r"^.*(?:no such file or directory|cannot find path|or directory not found).*"
    r"|^.*argument '(?![^']*\.\.)[^']*\.\w+': unknown revision or path"
    r"|\A(?:file|path|directory) does not exist",
    "Path does not exist",
    _note("Do not guess a path or type it from memory. Copy it from a listing or a search result."),
)
WRONG_FOLDER = Known(
    "not_found",
    r"cannot find main module|go\.mod file not found|could not find `cargo\.toml`"
    r"|enoent.*package\.json",
    "Relative path not found from the shell's folder",
    _note(_USE_ABSOLUTE_PATHS),
)
UNAPPROVED = Known(
    "blocked",
    r"\A(?:this (?:\w+ )?command (?:requires approval|contains multiple operations)"
    r"|claude requested permissions? to)",
    "{program} needs an approval",
    "No rule that allows {program} is safe to suggest. Approve it when asked, or add to {notes}:\n"
    "{program} needs an approval here. Do without it, or ask me to run it.",
)
