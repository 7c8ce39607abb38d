"""Reading and writing files, and the environment files of RKE2."""

from __future__ import annotations

from ..findings import Code

FILE_UNREADABLE = Code("file_unreadable", "error", "A configuration file exists but cannot be read as text.")
FILE_TOO_LARGE = Code("file_too_large", "error", "A configuration file is over 1 MiB.")
FILE_UNWRITABLE = Code("file_unwritable", "error", "A file could not be replaced or removed. It is as it was.")
FILE_CHANGED_MEANWHILE = Code(
    "file_changed_meanwhile", "error", "Another program changed a file between our reading and our writing it."
)
FILE_LOCKED = Code("file_locked", "error", "Another process holds the lock on a file's directory for over a minute.")
TEMPORARY_DIRECTORY_FULL = Code(
    "temporary_directory_full", "error", "A host's temporary directory has no room for a command's input or output."
)
ENV_FILE_INVALID = Code("env_file_invalid", "error", "A systemd environment file is broken or ambiguous.")
ENV_LINE_IGNORED = Code("env_line_ignored", "warning", "systemd ignores a line that is meant to set PATH.")
ENV_COMMENT_IN_VALUE = Code("env_comment_in_value", "warning", "systemd takes a trailing comment as part of a value.")
ENV_FILE_NOT_READ = Code("env_file_not_read", "error", "The unit reads no environment file, so PATH has no place.")
ENV_FILE_PACKAGED = Code("env_file_packaged", "warning", "PATH is set in a file that an RKE2 upgrade replaces.")
PATH_DIRECTORY_INVALID = Code("path_directory_invalid", "error", "A directory cannot be an entry of PATH.")
RKE2_SERVICE_UNKNOWN = Code("rke2_service_unknown", "error", "The node does not show which RKE2 service it runs.")
