"""Whether 0 is a file's good quality or its bad. Unlike a topic, a file can settle that itself."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from hyperwatch_connectors.feeds import Feed
from hyperwatch_connectors.feeds.lookup import Lookup
from hyperwatch_connectors.feeds.readings import AVEVA_CODES
from hyperwatch_connectors.files.batches import Batch
from hyperwatch_connectors.values import is_missing

_FEWEST_ROWS = 50
_SPELLINGS = {form.format(code): code for code in AVEVA_CODES for form in ("{}", "{}.0")}


def settle_quality(feed: Feed, batches: Iterable[Batch]) -> Feed:
    """Take the codes for AVEVA's if all are, and most are 0: in OPC DA that would be a dead plant.

    Reading stops at the first other code, so only such a file is read twice.
    """
    if not feed.quality or feed.quality_codes:
        return feed
    codes: Counter[float] = Counter()
    for batch in batches:
        lookup = Lookup(batch.table)
        if not lookup.find(feed.quality):
            return feed
        # As texts, since Kepware's true and false would pass for 1 and 0.
        cells = Counter(str(c).strip() for c in lookup.cells(feed.quality) if not is_missing(c))
        if not cells.keys() <= _SPELLINGS.keys():
            return feed
        for cell, count in cells.items():
            codes[_SPELLINGS[cell]] += count
    is_aveva = codes[0] >= _FEWEST_ROWS and 2 * codes[0] > codes.total()
    return msgspec.structs.replace(feed, quality_codes="aveva") if is_aveva else feed
