"""A search's results as one HTML file that needs no other."""

from goso_bench.data.pixels import decode_reduced
from goso_bench.errors import GosoError
from goso_bench.parallel import thread_map
from goso_bench.progress import Progress
from goso_bench.report.pictures import thumbnail
from goso_bench.templating import html_environment
from goso_models.search.photos import read_photo
from goso_models.search.results import Match, Matches

MOST_PICTURES = 2000
_SIDE = 384


def contact_sheet(found: Matches) -> bytes:
    """A photograph that is gone, or no longer of its size, gets a note in place of a picture."""
    if len(found) > MOST_PICTURES:
        raise GosoError(f"A page shows up to {MOST_PICTURES:,} images, and there are {len(found):,}. Give --top.")

    def picture(match: Match) -> str | None:
        try:
            image, size = decode_reduced(read_photo(found.photos / match.file), match.file, _SIDE)
        except OSError, ValueError:
            return None
        return thumbnail(image, _SIDE) if size == (match.width, match.height) else None

    pictures = []
    with Progress("Pictures", len(found)) as progress:
        for address in thread_map(picture, found.matches):
            pictures.append(address)
            progress.advance()
    examples = [thumbnail(image.copy(), _SIDE // 2) for image in found.examples]
    template = html_environment("goso_models.search").get_template("sheet.html")
    return template.render(found=found, pictures=pictures, examples=examples).encode()
