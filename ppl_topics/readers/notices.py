"""Publishers' copyright notices, which would make a topic of their own."""

import re

# A notice is short and ends the abstract. "(C)" alone also labels the items of a list.
_NOTICE = re.compile(
    r"(?:(?:Crown )?Copyright:? *)?(?:©|Ⓒ|\([Cc]\) *(?:19|20)\d\d\b)"
    r"|(?:Crown )?(?:Copyright|COPYRIGHT):? (?:19|20)\d\d\b|All [Rr]ights [Rr]eserved"
    r"|\(Psyc(?:INFO|Info) Database Record"
    r"|\[ABSTRACT FROM [A-Z]+\]|Copyright of (?=.{1,200}? is the property of)"
    r"|Published by Elsevier|This article is protected by copyright|Copyright (?:is )?held by"
    r"|(?<=\. )(?:19|20)\d\d (?:IEEE|ACM|Elsevier|Springer)\b[\w .+]{0,40}$"  # its sign was lost
)
# These are quicker to look for.
_NOTICE_SIGNS = ("©", "Ⓒ", "[", "(C)", "(c)", "opyr", "COPYR", "All ", "Elsevier", ". 19", ". 20")
_BEFORE_A_SIGN = 35  # characters, as in "This article is protected by c"
_LONGEST_NOTICE = 800
_OPENING_NOTICE = re.compile(  # up to a full stop that does not follow an author's initial
    r".{0,200}?(?<!\s[A-Z])\.\s*(?:All [Rr]ights [Rr]eserved\.\s*)?(?=[A-Z][^.])"
)


def without_notices(abstract: str) -> str:
    """An abstract without its publisher's copyright notice."""
    if abstract[:30].lower() == "[no abstract available]":
        return ""
    if start := _NOTICE.match(abstract):  # some years of Scopus put it first
        opening = _OPENING_NOTICE.match(abstract)
        if opening is None and len(abstract) < 200:
            return ""
        abstract = abstract[(opening or start).end() :]
    tail = max(0, len(abstract) - _LONGEST_NOTICE)
    signs = [place for sign in _NOTICE_SIGNS if (place := abstract.find(sign, tail)) >= 0]
    if not signs:
        return abstract
    for notice in _NOTICE.finditer(abstract, max(tail, min(signs) - _BEFORE_A_SIGN)):
        if not abstract[notice.start() - 1 : notice.start()].isalnum():  # not a name's © mark
            return abstract[: notice.start()].rstrip()
    return abstract
