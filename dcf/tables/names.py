"""The words that people put in headers."""

import re

Role = tuple[str, ...]

# Each role's words, in tiers: a "rating" is preferred to a "count" beside it.
USER = (
    "user u uid usr",
    "customer cust reviewer member visitor rater",
    "account client profile person",
)
ITEM = (
    "item iid i",
    "movie product asin isbn book artist song track film anime game business",
    "video article sku recipe app album place venue joke beer course parentasin",
)
RATING = (
    "rating ratings rate stars star overall bookrating userrating ratingvalue",
    "score grade vote",
    "value weight count plays playcount listencount clicks views quantity label r",
)
TIME = (
    "timestamp time ts datetime unixreviewtime unixtime ratedat",
    "date createdat updatedat created eventtime reviewtime reviewdate ratingdate t",
)
SOURCE = ("source src from fromnode fromuser truster trustor follower sourceuser", "user")
TARGET = (
    "target dst dest destination to tonode touser trustee followee followed friend targetuser",
)
WEIGHT = ("weight trust trustvalue strength similarity", "value score rating count")
TITLE = ("title movietitle booktitle itemtitle", "name itemname productname label")
_ROW_NUMBER = "index idx row rownumber rownum unnamed0 indexlevel0 level0"
_OTHERS = "id row genre genres gender age occupation category kind type year tags node column col"

_KNOWN = {
    word
    for role in (USER, ITEM, RATING, TIME, SOURCE, TARGET, WEIGHT, TITLE, (_OTHERS,))
    for tier in role
    for word in tier.split()
    if len(word) > 1
}


def simplified(name: str) -> str:
    """Without case, punctuation or RecBole's type: "User_ID:token" is "userid"."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name.strip().lower()))


def stem(name: str) -> str:
    name = simplified(name)
    return name if len(name) <= 3 else re.sub("(?<=.)(id|idx|index)$|(?<=^user)name$", "", name)


def is_known(name: str) -> bool:
    return stem(name) in _KNOWN


def matches(header: list[str], role: Role) -> list[int]:
    """The positions whose names are in the role's best tier that has any."""
    word = stem if role in (USER, ITEM, SOURCE, TARGET) else simplified  # "rating_id" is no rating
    for tier in role:
        if found := [i for i, name in enumerate(header) if word(name) in tier.split()]:
            with_id = [i for i in found if simplified(header[i]).endswith("id")]
            return with_id or found
    return []


def is_row_number(name: str) -> bool:
    return simplified(name) in ("", *_ROW_NUMBER.split())
