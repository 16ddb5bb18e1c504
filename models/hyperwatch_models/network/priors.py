"""What is known of networks before this one has been seen. These numbers are set by hand."""

import numpy as np

from hyperwatch_models.network.state import Signal

PAGING = -np.log(10)
"""The log odds that page at the default costs. A gauge has them at its limit."""
NOTABLE = PAGING - 2.2
MOST_EXCESS = 30.0
"""So many times its limit, a gauge says all that it can."""

_MB, _NEVER = 1e6, (np.inf,) * 3
_FLOORS = {  # In a minute, an hour and a day; outbound, inbound and lateral.
    Signal.CROWD: (_NEVER, (300, 6000, np.inf), (300, 6000, np.inf)),  # Sources.
    Signal.SCAN: ((80, 300, 2000), (80, 150, 400), (20, 30, 60)),  # Ports that gave nothing.
    Signal.GUESSING: ((20, 60, 400), (40, 80, 400), (15, 40, 300)),  # Attempts.
    Signal.UNANSWERED: ((60, 1500, np.inf), (40, 1000, np.inf), (100, 3000, np.inf)),
    Signal.FLOOD: ((600, 6000, np.inf), (200, 3000, np.inf), (600, 6000, np.inf)),  # Flows.
    Signal.UPLOAD: (
        (30 * _MB, 30 * _MB, 60 * _MB),
        (1000 * _MB, 1000 * _MB, 3000 * _MB),
        (300 * _MB, 300 * _MB, 1000 * _MB),
    ),
    Signal.DOWNLOAD: (
        _NEVER,
        (500 * _MB, 500 * _MB, 2000 * _MB),
        (1000 * _MB, 1000 * _MB, 3000 * _MB),
    ),
    Signal.FIRST_CONTACT: (_NEVER, _NEVER, (1, 1, 2)),  # Services that no other host uses.
    Signal.SURGE: ((np.inf, 1000, np.inf), _NEVER, (np.inf, 1000, np.inf)),  # Flows.
    Signal.ANOMALY: ((10, 20, 60), (40, 80, 240), (10, 20, 60)),  # Odd flows.
}
FLOORS = np.array([_FLOORS.get(signal, (_NEVER,) * 3) for signal in Signal], np.float64)
"""What a source may do unremarked, whatever its past: by signal, direction and scale."""

_VAGUE = Signal.DOWNLOAD, Signal.FIRST_CONTACT, Signal.SURGE, Signal.ANOMALY
SLOPES = np.array([(0.8, 0.6, 0.8) if signal in _VAGUE else (2.0, 1.2, 2.0) for signal in Signal])
"""What the log of the excess adds to the log odds, by signal and direction. Strangers try all
things all day, so inbound traffic proves less."""
