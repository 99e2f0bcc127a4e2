"""`streamgenre reindex`: rebuilds the library's search index."""

import argparse

from streamgenre.cli.helpers import settings_from
from streamgenre.config.values import state_folder
from streamgenre.errors import StorageError
from streamgenre.server.library.storage import open_storage


def main(options: argparse.Namespace) -> int:
    settings = settings_from(options)
    folder = state_folder(settings.state_dir)
    if not (settings.aws.table or (folder / "library").is_dir()):
        raise StorageError(f"{folder}: no library is there; name its folder with --state-dir")
    print(f"{open_storage(settings).reindex()} tracks are in the search index")
    return 0
