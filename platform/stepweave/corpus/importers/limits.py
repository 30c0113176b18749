"""The largest imported things that are read. The corpus's own limits hold as well."""

DOCUMENT_BYTES = 50_000_000  # of a file that is parsed whole: a page, a guide, JSON-LD that is not in lines
ARCHIVE_BYTES = 500_000_000_000  # unpacked
ARCHIVE_FILES = 2_000_000
ARCHIVE_RATIO = 200  # unpacked to packed, where text gives about 10 and photos 1
DOWNLOAD_SECONDS = 120  # for one photo
DOWNLOAD_TRIES = 4
DOWNLOADS_AT_ONCE = 4
