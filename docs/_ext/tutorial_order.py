"""Orders the tutorials by the number that starts each file name."""

from sphinx_gallery.sorting import FileNameSortKey


class NumberSortKey(FileNameSortKey):
    def __call__(self, filename: str) -> int:
        return int(filename.partition("_")[0])
