"""Which addresses are the user's own."""

from ipaddress import ip_network
from typing import Annotated

import msgspec

PRIVATE = "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"


class NetworkSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[network]` section."""

    home: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=10_000)] = PRIVATE
    """A list replaces the default."""

    def __post_init__(self) -> None:
        for text in self.home:
            try:
                ip_network(text.strip())
            except ValueError as error:
                raise ValueError(f'network.home: {error}; write "192.0.2.0/24"') from None
