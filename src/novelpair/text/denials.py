"""Words that deny their neighbour, as in "faux leather" and "wool-free".

They cover English, French, German, Dutch, Spanish, Portuguese, Italian, Polish, Czech, Swedish, Danish and Norwegian.
They are spelt as `plain_word` leaves them.
"""

import re

DENY_THE_NEXT = frozenset(
    """
    no non not without faux fake imitation mock artificial synthetic simulated vegan pu
    sans fausse simili similicuir aspect effet facon
    ohne kein keine keinen nicht kunst veganes veganer vegane zonder geen niet imitatie nep
    sin imitacion simil efecto sem imitacao efeito senza finto finta effetto imitazione
    bez nie sztuczna sztuczny imitacja umela imitace utan uden uten ikke inte
    """.split()  # noqa: SIM905
)
DENY_THE_PREVIOUS = frozenset(
    """
    free look effect like feel alternative
    synthetique vegetal frei optik imitat vrij fri
    sintetico sintetica vegano vegana ecologica ekologiczna syntetyczna
    """.split()  # noqa: SIM905
)
LINKS = frozenset(["of", "from", "de", "d", "du", "di", "von", "van"])
"""A denial reaches over these: "imitation de cuir". After "free" they turn it forward: "free from wool"."""
OFFERS = frozenset(["shipping", "delivery", "size", "gift", "returns", "postage"])
"""Before these, "free" denies nothing."""
DENYING_COMPOUND = re.compile(
    r"^(kunst|simili|eco|imitatie|nep|konst)...|...(free|less|frei|vrij|fri|imitat|optik|look)$"
)
"""One word that holds what it denies, such as Kunstleder."""
