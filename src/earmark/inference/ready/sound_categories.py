"""The AudioSet classes that are categories of different sources, such as `Animal`.

The hierarchy is that of the AudioSet ontology (Google Inc., CC BY-SA 4.0,
https://github.com/audioset/ontology). A class of one source, such as `Dog` or `Cough`, is no
category: its subclasses are less reliable and say little more.
"""

from collections.abc import Sequence

# YAMNet lists its classes in depth-first order, so a category is followed by its members.
_LAST_MEMBER_BY_CATEGORY = {
    "Crying, sobbing": "Whimper",
    "Hands": "Clapping",
    "Animal": "Whale vocalization",
    "Domestic animals, pets": "Caterwaul",
    "Livestock, farm animals, working animals": "Honk",
    "Fowl": "Honk",
    "Wild animals": "Whale vocalization",
    "Bird": "Bird flight, flapping wings",
    "Rodents, rats, mice": "Patter",
    "Insect": "Bee, wasp, etc.",
    "Music": "Scratching (performance technique)",  # the instruments, and not the genres
    "Musical instrument": "Scratching (performance technique)",
    "Plucked string instrument": "Ukulele",
    "Keyboard (musical)": "Harpsichord",
    "Percussion": "Steelpan",
    "Mallet percussion": "Steelpan",
    "Brass instrument": "Trombone",
    "Bowed string instrument": "Double bass",
    "Wind instrument, woodwind instrument": "Clarinet",
    "Bell": "Change ringing (campanology)",
    "Water": "Gurgling",
    "Vehicle": "Skateboard",
    "Boat, Water vehicle": "Ship",
    "Motor vehicle (road)": "Traffic noise, roadway noise",
    "Emergency vehicle": "Fire engine, fire truck (siren)",
    "Rail transport": "Subway, metro, underground",
    "Aircraft": "Fixed-wing aircraft, airplane",
    "Engine": "Accelerating, revving, vroom",
    "Light engine (high frequency)": "Chainsaw",
    "Door": "Squeak",
    "Alarm": "Steam whistle",
    "Mechanisms": "Single-lens reflex camera",
    "Tools": "Drill",
    "Power tool": "Drill",
    "Explosion": "Boom",
    "Wood": "Crack",
    "Glass": "Shatter",
    "Liquid": "Boiling",
}


def list_category_members(classes: Sequence[str]) -> dict[str, Sequence[str]]:
    """Return the members of each category at any depth, from all YAMNet's `classes` in order."""
    return {
        category: classes[classes.index(category) + 1 : classes.index(last_member) + 1]
        for category, last_member in _LAST_MEMBER_BY_CATEGORY.items()
    }
