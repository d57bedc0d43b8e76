"""The causes that are known by their wording, each with its remedy."""

from typing import NamedTuple


class Known(NamedTuple):
    pattern: str  # searched for in the error, whatever the case; its group, if any, is `{what}`
    name: str
    paste: str = ""
    action: str = "Add to {notes}:"  # what to do, and where any text to paste goes

    @property
    def remedy(self) -> str:
        return f"{self.action}\n{self.paste}".rstrip()


_WHICH_FOLDER = "The shell may be in another folder. Use absolute paths that you have seen, in `cd` too."
_SHELL_SAYS = r"^(?:\S*sh(?:\.exe)?|\(eval\))(?:: (?:eval|exec|-c|line \d+|\d+)|:\d+)*: "

# By the class of the error. The first that matches decides.
KNOWN = {
    "stale_read": (
        Known(
            "has not been read|must (?:first )?read",
            "File edited before it was read",
            "Open a file with Read before you edit or overwrite it, even if a search has shown you a part.",
        ),
        Known(
            "modified since|changed since|unexpectedly modified",
            "File changed on disk since it was read",
            "After a formatter, a script or git has changed a file, Read it again before you edit it.",
        ),
    ),
    "edit_mismatch": (
        Known(
            r"\A.*(?:\d+ (?:matches|occurrences)|multiple occurrences)",
            "Text to replace occurs more than once",
            "Give an edit enough surrounding lines to match in one place only, or set `replace_all`.",
        ),
        Known(
            r"\A.*(?:not found|did not appear|(?:failed to|could not) find)",
            "Text to replace is not in the file",
            "Read the lines just before you edit them, and copy them exactly, tabs and spaces included.",
        ),
    ),
    "too_large": (
        Known(
            r"\Afile content .*exceeds",
            "File too large to read whole",
            "Search a long file first, then Read only that part, with `offset` and `limit`.",
        ),
    ),
    "invalid_input": (
        Known(r"\Aeisdir\b", "Folder read as a file", "Read opens only files. List a folder with `ls`."),
        Known(
            "regex parse error",
            "{program} given a pattern that ripgrep cannot parse",
            "Search patterns are ripgrep's: escape `(`, `[` and `{{`, and use no look-around.",
        ),
    ),
    "not_found": (
        Known(
            r"(?:command not found|^fish: unknown command): (\S+)|(?<!\S)(\S+): command not found\.*$"
            rf"|{_SHELL_SAYS}(\S+): not found$|\bcommand ['\"](\S+)['\"] not found|to spawn: `([\w.-]+)`"
            r"|^(?:\S*env:|xargs:|make:|timeout: .* command) \W?(?!makefile)([\w.-]+)\W?: no such file"
            r"|'([^\s']+)' is not recognized as",
            "Program not found: {what}",
            "{what} is not on the PATH here.",
            "Install {what} where the agent runs, or add to {notes}:",
        ),
        Known(
            r"(?:no module named '?|cannot find (?:module|package) '|load such file -- )([\w@][\w@/.-]*\w)",
            "Module not found: {what}",
            "{program} cannot import {what} here.",
            "Install the package that provides {what} where {program} looks for it, or add to {notes}:",
        ),
        Known(
            r'(?:missing script:|none of the selected packages has a) "?([\w:-]+)',
            "Package script does not exist: {what}",
            "There is no {what} script.",
            "Add a {what} script to package.json, or add to {notes}:",
        ),
        Known(
            f"{_SHELL_SAYS}no matches found: ",
            "zsh stops at a pattern that matches no file",
            "setopt no_nomatch",
            "Add to ~/.zshrc, so that such a pattern is passed on as it is in bash:",
        ),
    ),
    "command_failed": (
        Known(
            f"{_SHELL_SAYS}=+ not found",
            "zsh takes a word that starts with = for a program",
            "The shell is zsh: quote any word that starts with `=`, as in `echo '==='`.",
        ),
        Known(
            "has no upstream branch",
            "git push of a branch with no upstream",
            "git config --global push.autoSetupRemote true",
            "Run once on each machine:",
        ),
        Known(
            r"failed to write commit object|gpg failed to sign",
            "git cannot sign a commit",
            action="Unlock the signing key before the agent starts, or give it a key that needs no prompt.",
        ),
        Known(
            r"index\.lock': file exists",
            "git's index is locked by another process",
            "Run one git command at a time. If `index.lock` exists, wait a moment and try again.",
        ),
        Known(
            r"paths are ignored by one of your \.gitignore",
            "git add of an ignored path",
            "Stage only paths that `git status --short` lists; the others are ignored on purpose.",
        ),
        Known(
            r"\Aexit code 8\b(?s:.*)\tpending\t",
            "gh asked for checks that are still running",
            "Wait for checks with `gh pr checks --watch`. Exit code 8 only means that some are pending.",
        ),
        Known(
            rf"{_SHELL_SAYS}(?:parse error|unmatched|syntax error near|unexpected eof)",
            "Shell cannot parse a command's quotes or brackets",
            "Put patterns in single quotes, and pass longer code or text in a quoted here-document.",
        ),
        Known("not a git repo|not contain main module", "Command run outside its project", _WHICH_FOLDER),
        Known(
            "^unknown json field",
            "gh asked for a JSON field that it lacks",
            "Do not guess the fields of `gh --json`: given no field, it lists them.",
        ),
    ),
    "auth": (
        Known(
            r"^sudo: .*(?:password|terminal) is required",
            "sudo needs a password",
            "`sudo` cannot ask for a password here. Ask me to run such a command.",
        ),
    ),
    "transient": (
        Known(
            r"^command timed out",
            "{program} runs past the shell's time limit",
            "{program} can outlast the shell's time limit: run it in the background, or allow it longer.",
        ),
        Known(
            "is still in progress; logs will be",
            "gh asked for the log of an unfinished run",
            "Wait for a run with `gh run watch` before you ask for its log.",
        ),
    ),
    "blocked": (
        Known(
            r"\Ablocked: (?:standalone )?sleep",
            "sleep refused as a way to wait",
            "Do not wait with `sleep`. Run the command in the background, or use its own `--watch`.",
        ),
        Known(
            r"\A.*auto mode cannot determine",
            "Auto mode's safety check was unavailable",
            "When auto mode cannot check a call, do other work first and then try that call once more.",
        ),
        Known(
            r"\A.*was blocked\. for security.*working director",
            "{program} refused outside the working folders",
            "Keep {program} inside the project.",
            "If the agent should work in that folder, add it to `permissions.additionalDirectories` in "
            ".claude/settings.local.json. Otherwise add to {notes}:",
        ),
        Known(
            r"\Apermission to (?:use|read|edit) (?s:.*)\bdenied",
            "{program} is denied by the permission settings",
            "The permissions here deny some uses of {program}. Do not retry or work around that: ask me.",
            "If that is intended, spare the agent the attempt. Add to {notes}:",
        ),
        Known(
            r"\Aclaude requested permissions? to (?:write|edit|read)",
            "{program} needs an approval for a file",
            action="If the agent should have those files, allow their folder with `/permissions`.",
        ),
        Known(
            r"\A.*denied by the .*auto mode classifier",
            "{program} refused by auto mode",
            "Use {program} only for what I have asked for in so many words. Otherwise ask me first.",
        ),
    ),
}

# These are told from the command as well as the error.
NO_PATH = Known(
    r"^.*(?:no such file or directory|cannot find path|or directory not found).*"
    r"|^.*argument '(?![^']*\.\.)[^']*\.\w+': unknown revision or path"
    r"|\A(?:file|path|directory) does not exist",
    "Path does not exist",
    "Do not guess a path or type it from memory. Copy it from a listing or a search result.",
)
WRONG_FOLDER = Known(
    r"cannot find main module|go\.mod file not found|could not find `cargo\.toml`|enoent.*package\.json",
    "Relative path not found from the shell's folder",
    _WHICH_FOLDER,
)
UNAPPROVED = Known(
    r"\A(?:this (?:\w+ )?command (?:requires approval|contains multiple operations)"
    r"|claude requested permissions? to)",
    "{program} needs an approval",
    "{program} needs an approval here. Do without it, or ask me to run it.",
    "No rule that allows {program} is safe to suggest. Approve it when asked, or add to {notes}:",
)
