"""Tells from a check point's land cover whether it lies on open ground or under vegetation."""

import re

_OPEN = """open bare earth soil dirt sand rock gravel urban built paved pavement paving road street
track sidewalk footpath asphalt tarmac concrete hard parking runway lawn nva nonvegetated
unvegetated bareearth hardsurface"""
_VEGETATED = """vegetation vegetated veg vva forest forested wood wooded woodland tree canopy
hardwood softwood broadleaf broadleaved deciduous evergreen conifer coniferous pine orchard vineyard
plantation brush brushland bush shrub shrubland scrub hedge crop cropland weed reed sawgrass
mangrove"""
_MEANINGS = dict.fromkeys(_OPEN.split(), False) | dict.fromkeys(_VEGETATED.split(), True)
_FILLERS = {"and", "or", "area", "land", "ground", "terrain", "surface", "cover", "up", "lot"}
_FILLERS |= {"low", "medium", "high", "tall", "dense", "mixed", "fully"}
_UNCLEAR = re.compile(r"grass|meadow|marsh|swamp|pasture|field|heath")  # they may be either
_PHRASES = {
    r"\b(short|low|mown|mowed|cut) grass(es)?\b": "lawn",
    r"\b(tall|high|long) grass(es)?\b": "weed",
    r"\b(no|non|not|without) veg(etation|etated)?\b": "bare",
}


def is_vegetated(cover: str) -> bool | None:
    """By its whole words. None if one is unknown, or if they disagree. No words mean open."""
    text = " ".join(re.findall(r"[^\W_]+", cover.lower()))
    for phrase, word in _PHRASES.items():
        text = re.sub(phrase, word, text)
    words = [word for word in text.split() if word.removesuffix("s") not in _FILLERS]
    singulars = ((word, word.removesuffix("s"), word.removesuffix("es")) for word in words)
    meanings = {next((_MEANINGS[w] for w in forms if w in _MEANINGS), None) for forms in singulars}
    if not cover.strip() or text == "ground":
        return False
    return meanings.pop() if len(meanings) == 1 else None


def reads_like_a_cover(text: str) -> bool:
    return is_vegetated(text) is not None or bool(_UNCLEAR.search(text.lower()))
